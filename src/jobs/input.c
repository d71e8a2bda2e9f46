#include "jobs/input.h"

#include "backup/restore.h"
#include "base/text.h"

bool task_watches(const Stored__TaskDefinition *task, const char *peer, const char *service)
{
    if (!streq(task->peer, peer != NULL ? peer : ""))
        return false;
    for (size_t i = 0; i < task->n_services; i++) {
        if (pattern_matches(task->services[i], service))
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

static Peerstream__V1__Instance *describe(struct arena *arena, const struct instance *instance)
{
    const struct source *source = instance->service->source;
    const Wire__Service *service = instance_service(instance);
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
    copy_meta(arena, service, shown);
    return shown;
}

static int compare_instances(const void *left, const void *right)
{
    const Peerstream__V1__Instance *a = *(void *const *)left, *b = *(void *const *)right;
    int order = strcmp(a->service, b->service);

    if (order == 0)
        order = strcmp(a->node, b->node);
    return order != 0 ? order : strcmp(a->id, b->id);
}

static void add_watched(struct map *services, const struct source *source, const char *pattern)
{
    struct service *service;

    if (!pattern_is_wild(pattern)) {
        service = map_get(&source->services, pattern);
        if (service != NULL)
            map_put(services, pattern, service);
        return;
    }
    MAP_FOREACH(&source->services, service) {
        if (pattern_matches(pattern, service->name))
            map_put(services, service->name, service);
    }
}

void input_gather(const struct jobs *jobs, const Stored__TaskDefinition *task, struct arena *arena,
                  Peerstream__V1__AcquireJobResponse *input, uint8_t hash[SHA256_SIZE])
{
    const struct source *source =
        catalog_source(jobs->catalog, is_empty(task->peer) ? NULL : task->peer);
    struct bytes restored = restore_mark(jobs->db);
    struct map services = { 0 };
    struct buffer packed = { 0 };
    const struct service *service;
    const struct instance *instance;

    peerstream__v1__acquire_job_response__init(input);
    for (size_t i = 0; source != NULL && i < task->n_services; i++)
        add_watched(&services, source, task->services[i]);
    MAP_FOREACH(&services, service) {
        MAP_FOREACH(&service->instances, instance)
            LIST_ADD(arena, input, instances, describe(arena, instance));
    }
    if (input->n_instances > 0)
        qsort(input->instances, input->n_instances, sizeof(void *), compare_instances);
    pb_pack(&packed, input);
    buffer_append(&packed, restored.data, restored.len);
    sha256(buffer_bytes(&packed), hash);
    buffer_fini(&packed);
    map_fini(&services, NULL);
}
