#include "jobs/input.h"

#include <openssl/evp.h>
#include <strings.h>

#include "backup/restore.h"
#include "base/text.h"
#include "catalog/pairs.h"
#include "catalog/views.h"

#define INSTANCES_FIELD 4

/* An instance as it was seen. */
struct seen_instance {
    struct bytes order; /* Its names, each with its NUL. */
    struct bytes packed;
};

struct input_gathering {
    const struct jobs *jobs;
    const Stored__TaskDefinition *task;
    char **peers; /* That are yet to be looked at; NULL is our own. */
    size_t n_peers;
    struct map_walk services, instances;
    struct seen_instance *heap; /* Sorting as we go keeps every step small. */
    size_t count;
    EVP_MD_CTX *hashing;
    struct arena arena;
};

bool task_watches(const Stored__TaskDefinition *task, const char *peer, const char *service)
{
    if (peer != NULL ? !pattern_matches(task->peer, peer) : !is_empty(task->peer))
        return false;
    for (size_t i = 0; i < task->n_services; i++) {
        const char *pattern = task->services[i];

        if (pattern_is_wild(pattern) ? strncasecmp(pattern, service, strlen(pattern) - 1) == 0
                                     : strcasecmp(pattern, service) == 0)
            return true;
    }
    return false;
}

static int32_t weight_of(const Wire__Weights *weights, enum health health)
{
    if (health == HEALTH_CRITICAL)
        return 0;
    if (weights == NULL)
        return 1;
    return health == HEALTH_PASSING ? weights->passing : weights->warning;
}

static void copy_meta(struct arena *arena, const Wire__Service *service,
                      Peerstream__V1__Instance *shown)
{
    for (size_t i = 0; i < service->n_meta; i++) {
        Peerstream__V1__Instance__MetaEntry *pair =
            ARENA_NEW(arena, Peerstream__V1__Instance__MetaEntry);

        peerstream__v1__instance__meta_entry__init(pair);
        pair->key = service->meta[i]->key;
        pair->value = service->meta[i]->value;
        LIST_ADD(arena, shown, meta, pair);
    }
}

static void copy_ports(struct arena *arena, const Wire__Service *service,
                       Peerstream__V1__Instance *shown)
{
    for (size_t i = 0; i < service->n_ports; i++) {
        Peerstream__V1__Instance__PortsEntry *pair =
            ARENA_NEW(arena, Peerstream__V1__Instance__PortsEntry);

        peerstream__v1__instance__ports_entry__init(pair);
        pair->key = service->ports[i]->name;
        pair->value = service->ports[i]->port;
        LIST_ADD(arena, shown, ports, pair);
    }
}

static Peerstream__V1__Instance *describe(struct arena *arena, const struct instance *instance,
                                          bool by_pattern)
{
    const struct source *source = instance->service->source;
    Wire__Service *service = arena_copy(arena, instance_service(instance), sizeof(*service));
    const Wire__Node *node = instance_node(instance);
    struct endpoint endpoint = instance_endpoint(instance);
    enum health health = instance_health(instance);
    Peerstream__V1__Instance *shown = ARENA_NEW(arena, Peerstream__V1__Instance);

    peerstream__v1__instance__init(shown);
    shown->service = instance->service->name;
    shown->id = service->id;
    shown->node = node->name;
    shown->peer = source->peer != NULL ? source->peer : "";
    shown->address =
        (char *)(is_empty(endpoint.address) ? node_address(source, node) : endpoint.address);
    shown->port = endpoint.port;
    shown->status = (char *)health_name(health);
    shown->weight = weight_of(service->weights, health);
    shown->tags = service->tags;
    shown->n_tags = service->n_tags;
    if (by_pattern)
        pairs_set(arena, &service->meta, &service->n_meta, "peerstream-peer", source->peer);
    copy_meta(arena, service, shown);
    copy_ports(arena, service, shown);
    return shown;
}

static bool precedes(const struct seen_instance *a, const struct seen_instance *b)
{
    return memcmp(a->order.data, b->order.data, MIN(a->order.len, b->order.len)) < 0;
}

static void push(struct input_gathering *gathering, struct seen_instance seen)
{
    size_t at = gathering->count++;
    struct seen_instance *heap = gathering->heap =
        arena_grow(&gathering->arena, gathering->heap, at, sizeof(seen));

    for (; at > 0 && precedes(&seen, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = seen;
}

static struct seen_instance pop(struct input_gathering *gathering)
{
    struct seen_instance *heap = gathering->heap, first = heap[0], last = heap[--gathering->count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < gathering->count; at = child) {
        if (child + 1 < gathering->count && precedes(&heap[child + 1], &heap[child]))
            child++;
        if (!precedes(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void see(struct input_gathering *gathering, const struct instance *instance)
{
    struct arena scratch = { 0 };
    struct buffer text = { 0 };
    const Peerstream__V1__Instance *shown =
        describe(&scratch, instance, pattern_is_wild(gathering->task->peer));
    const char *names[] = { shown->service, shown->node, shown->id, shown->peer };

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        buffer_append(&text, names[i], strlen(names[i]) + 1);
    size_t order_len = text.len;
    pb_put_prefix(&text, INSTANCES_FIELD, peerstream__v1__instance__get_packed_size(shown));
    pb_pack(&text, shown);

    const uint8_t *kept = arena_copy(&gathering->arena, text.data, text.len);
    push(gathering, (struct seen_instance){ bytes_of(kept, order_len),
                                            bytes_of(kept + order_len, text.len - order_len) });
    buffer_fini(&text);
    arena_fini(&scratch);
}

/* False once all has been seen. */
static bool look_further(struct input_gathering *gathering)
{
    const struct instance *instance = map_walk_next(&gathering->instances);
    const struct service *service = instance == NULL ? map_walk_next(&gathering->services) : NULL;

    if (instance != NULL) {
        see(gathering, instance);
    } else if (service != NULL) {
        if (task_watches(gathering->task, service->source->peer, service->name))
            map_walk_start(&gathering->instances, &service->instances);
    } else if (gathering->n_peers > 0) {
        const struct source *source =
            catalog_source(gathering->jobs->catalog, gathering->peers[--gathering->n_peers]);

        if (source != NULL)
            map_walk_start(&gathering->services, &source->services);
    } else {
        return false;
    }
    return true;
}

void input_start(struct job_input *input, const struct jobs *jobs,
                 const Stored__TaskDefinition *task)
{
    const struct source **sources =
        view_sources(jobs->catalog, is_empty(task->peer) ? NULL : task->peer);
    struct input_gathering *gathering = NEW(struct input_gathering);

    input_fini(input);
    input->gathering = gathering;
    gathering->jobs = jobs;
    gathering->task = pb_copy(&gathering->arena, task);
    gathering->hashing = allocated(EVP_MD_CTX_new());
    EVP_DigestInit(gathering->hashing, EVP_sha256());
    for (size_t i = 0; sources[i] != NULL; i++)
        LIST_ADD(&gathering->arena, gathering, peers,
                 sources[i]->peer ? arena_strdup(&gathering->arena, sources[i]->peer) : NULL);
    free(sources);
}

bool input_step(struct job_input *input)
{
    struct input_gathering *gathering = input->gathering;

    if (look_further(gathering))
        return true;
    if (gathering->count > 0) {
        struct bytes packed = pop(gathering).packed;

        buffer_append(&input->packed, packed.data, packed.len);
        EVP_DigestUpdate(gathering->hashing, packed.data, packed.len);
        return true;
    }
    struct bytes restored = restore_mark(gathering->jobs->db);
    EVP_DigestUpdate(gathering->hashing, restored.data, restored.len);
    EVP_DigestFinal(gathering->hashing, input->hash, NULL);
    return false;
}

void input_fini(struct job_input *input)
{
    struct input_gathering *gathering = input->gathering;

    if (gathering != NULL) {
        map_walk_stop(&gathering->services);
        map_walk_stop(&gathering->instances);
        EVP_MD_CTX_free(gathering->hashing);
        arena_fini(&gathering->arena);
        free(gathering);
    }
    buffer_fini(&input->packed);
    *input = (struct job_input){ 0 };
}
