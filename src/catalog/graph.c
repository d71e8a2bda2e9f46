/* Makes, links and frees the catalog's objects. */
#include <utlist.h>

#include "catalog/grants.h"
#include "catalog/internal.h"

#define MOST_SPELLINGS 16

struct source *source_obtain(struct catalog *catalog, const char *peer)
{
    struct source_state *state = map_get(&catalog->peers, peer);

    if (state == NULL) {
        uint64_t index = catalog->absent_index;

        state = NEW(struct source_state);
        state->source.peer = xstrdup(peer);
        state->stamp =
            (struct stamp){ .health_index = index, .instance_index = index, .node_index = index };
        map_put(&catalog->peers, peer, state);
        by_peer_add(&catalog->sorted_peers, state->source.peer, &state->source);
    }
    return &state->source;
}

struct service *service_obtain(struct catalog *catalog, struct source *source, const char *name)
{
    struct folded key = fold(name);
    struct service *service = map_get(&source->services, key.text);

    if (service != NULL)
        return service;
    service = &NEW(struct service_state)->service;
    *service =
        (struct service){ .key = xstrdup(key.text), .name = xstrdup(name), .source = source };
    map_put(&source->services, key.text, service);
    if (source->peer == NULL)
        return service;

    struct by_peer *namesakes = map_get(&catalog->namesakes, key.text);
    if (namesakes == NULL)
        map_put(&catalog->namesakes, key.text, namesakes = NEW(struct by_peer));
    by_peer_add(namesakes, source->peer, service);
    return service;
}

const struct spelling *service_spellings(const struct service *service)
{
    return service ? SERVICE_STATE(service)->spellings : NULL;
}

const struct spelling *service_spelling(const struct service *service, const char *name)
{
    const struct spelling *spelling = service_spellings(service);

    while (spelling != NULL && !streq(spelling->name, name))
        spelling = spelling->next;
    return spelling;
}

/* It must not depend on the order in which records came, since peers know the service by it. */
static void choose_name(struct service *service)
{
    const struct spelling *spelling;
    const char *name = NULL;

    LL_FOREACH(service_spellings(service), spelling) {
        if (name == NULL || strcmp(spelling->name, name) > 0)
            name = spelling->name;
    }
    if (name != NULL && !streq(name, service->name)) {
        replace_string(&service->name, name);
        SERVICE_STATE(service)->respelt = true;
    }
}

struct spelling *spelling_join(struct service *service, const char *name)
{
    struct spelling *spelling = (struct spelling *)service_spelling(service, name);

    if (spelling == NULL) {
        spelling = xcalloc(1, sizeof(*spelling) + strlen(name) + 1);
        memcpy(spelling->name, name, strlen(name) + 1);
        LL_PREPEND(SERVICE_STATE(service)->spellings, spelling);
        choose_name(service);
    }
    spelling->count++;
    return spelling;
}

void spelling_leave(struct service *service, const char *name)
{
    struct spelling **link = &SERVICE_STATE(service)->spellings;

    while (!streq((*link)->name, name))
        link = &(*link)->next;

    struct spelling *spelling = *link;
    if (--spelling->count > 0)
        return;
    *link = spelling->next;
    choose_name(service);
    free(spelling);
}

bool spelling_check(const struct service *service, const char *name, struct error *err)
{
    const struct spelling *spelling;
    size_t count;

    LL_COUNT(service_spellings(service), spelling, count);
    return count < MOST_SPELLINGS || service_spelling(service, name) != NULL ||
           failure(err, ERR_LIMIT,
                   "\"%.80s\" is over the limit of %d names that differ only in letter case; spell "
                   "it as the others do",
                   name, MOST_SPELLINGS);
}

struct node *node_obtain(struct source *source, const char *name)
{
    struct node *node = map_get(&source->nodes, name);

    if (node == NULL) {
        node = &NEW(struct node_state)->node;
        *node = (struct node){ .name = xstrdup(name), .source = source };
        map_put(&source->nodes, name, node);
        spellings_add(&SOURCE_STATE(source)->node_spellings, name, node);
    }
    return node;
}

static void service_free(struct catalog *catalog, struct service *service)
{
    struct spelling *spelling, *next;

    if (service->source->peer != NULL) {
        struct by_peer *namesakes = map_get(&catalog->namesakes, service->key);

        by_peer_remove(namesakes, service->source->peer);
        if (namesakes->count == 0)
            free(map_remove(&catalog->namesakes, service->key));
    }
    LL_FOREACH_SAFE(SERVICE_STATE(service)->spellings, spelling, next) {
        map_fini(&spelling->records, NULL);
        free(spelling);
    }
    map_remove(&service->source->services, service->key);
    map_fini(&service->instances, NULL);
    free(service->key);
    free(service->name);
    free(SERVICE_STATE(service));
}

static void node_free(struct node *node)
{
    spellings_remove(&SOURCE_STATE(node->source)->node_spellings, node->name);
    map_remove(&node->source->nodes, node->name);
    map_fini(&NODE_STATE(node)->ids, free);
    refresh_free(NODE_STATE(node)->refresh);
    free(NODE_STATE(node)->bare);
    free(node->name);
    free(NODE_STATE(node));
}

bool source_prune(struct catalog *catalog, struct source *source)
{
    if (source->peer == NULL || SOURCE_STATE(source)->known || source->instance_count > 0)
        return false;
    map_remove(&catalog->peers, source->peer);
    by_peer_remove(&catalog->sorted_peers, source->peer);
    source_fini(catalog, source);
    free(SOURCE_STATE(source));
    return true;
}

bool service_prune(struct catalog *catalog, struct service *service)
{
    if (map_count(&service->instances) > 0)
        return false;
    service_free(catalog, service);
    return true;
}

bool node_prune(struct node *node)
{
    if (node->record != NULL || node->instances != NULL || node->checks != NULL ||
        map_count(&NODE_STATE(node)->by_key) > 0)
        return false;
    node_free(node);
    return true;
}

struct instance *instance_new(void)
{
    return &NEW(struct instance_state)->instance;
}

void instance_free(struct instance *instance)
{
    free(INSTANCE_STATE(instance));
}

/* Escaped as in a key, which does no harm to a comparison. */
static const char *id_of(const struct instance *instance)
{
    return strrchr(instance->record->key, '/') + 1;
}

static bool has_capital(const char *text)
{
    return strpbrk(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != NULL;
}

/* The instances of a node that have one ID, in any letter case. */
struct id_holders {
    size_t count;
    uintptr_t mixed; /* Their addresses, by exclusive or: of a single one, its address. */
};

bool instance_has_rival(const struct instance *instance)
{
    const char *id = id_of(instance);
    const struct id_holders *holders = map_get(&NODE_STATE(instance->node)->ids, fold(id).text);

    return holders != NULL && holders->count > 1 && has_capital(id);
}

/* Returns the other that has that ID, if there is just one. */
static struct instance *count_id(const struct instance *instance, bool present)
{
    struct map *ids = &NODE_STATE(instance->node)->ids;
    struct folded id = fold(id_of(instance));
    struct id_holders *holders = map_get(ids, id.text);

    if (holders == NULL)
        map_put(ids, id.text, holders = NEW(struct id_holders));

    struct id_holders before = *holders;
    holders->count = present ? before.count + 1 : before.count - 1;
    holders->mixed ^= (uintptr_t)instance;

    struct id_holders others = present ? before : *holders;
    if (holders->count == 0)
        free(map_remove(ids, id.text));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): see struct id_holders.
    return others.count == 1 ? (struct instance *)others.mixed : NULL;
}

/* Call it while the instance is not on its node's list. */
static void note_rivals(struct catalog *catalog, const struct instance *instance, bool present)
{
    struct instance *other;

    if (map_count(&NODE_STATE(instance->node)->ids) == 0) {
        if (!has_capital(id_of(instance)))
            return;
        DL_FOREACH(instance->node->instances, other)
            count_id(other, true);
    }
    if ((other = count_id(instance, present)) != NULL)
        mark_instance(catalog, other, CHANGE_HEALTH);
}

void instance_link(struct catalog *catalog, struct instance *instance, struct service *service,
                   struct node *node)
{
    if (instance->service != service)
        INSTANCE_STATE(instance)->noted_round = 0; /* Observers know it by its service. */
    instance->service = service;
    instance->node = node;
    map_put(&service->instances, instance_own_key(instance), instance);
    note_rivals(catalog, instance, true);
    DL_APPEND(node->instances, instance);
    NODE_STATE(node)->instance_count++;
    service->source->instance_count++;
    service->proxy_count += !is_empty(instance_service(instance)->kind);
    SERVICE_STATE(service)->leaver_count += instance_may_leave(instance);
    service->health_counts[INSTANCE_STATE(instance)->health]++;
}

void instance_unlink(struct catalog *catalog, struct instance *instance)
{
    struct service *service = instance->service;

    map_remove(&service->instances, instance_own_key(instance));
    DL_DELETE(instance->node->instances, instance);
    note_rivals(catalog, instance, false);
    NODE_STATE(instance->node)->instance_count--;
    service->source->instance_count--;
    service->proxy_count -= !is_empty(instance_service(instance)->kind);
    SERVICE_STATE(service)->leaver_count -= instance_may_leave(instance);
    service->health_counts[INSTANCE_STATE(instance)->health]--;
}

/* Local instances are freed by local_fini(), since they may be in no service. */
static void free_imports(struct node *node)
{
    struct instance *instance, *next;

    DL_FOREACH_SAFE(node->instances, instance, next) {
        record_release(instance->record);
        instance_free(instance);
    }
}

void source_fini(struct catalog *catalog, struct source *source)
{
    struct service *service;
    struct node *node;

    MAP_FOREACH(&source->services, service)
        service_free(catalog, service);
    MAP_FOREACH(&source->nodes, node) {
        if (source->peer != NULL)
            free_imports(node);
        node_free(node);
    }
    refresh_free(SOURCE_STATE(source)->refresh);
    free(source->peer);
}
