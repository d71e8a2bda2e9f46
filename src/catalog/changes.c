/* Collects what a commit changes and, once the catalog is whole, tells observers and watches. */
#include <utlist.h>

#include "catalog/internal.h"

struct notice {
    enum {
        NOTICE_INSTANCE,
        NOTICE_CHECK
    } kind;
    const char *peer;
    const char *parent, *key; /* A service and an instance's key, or a node and a check's ID. */
    struct notice *prev, *next;
};

struct subscriber {
    struct catalog_observer observer;
    void *arg;
    struct subscriber *next;
};

void catalog_observe(struct catalog *catalog, const struct catalog_observer *observer, void *arg)
{
    struct subscriber *subscriber = NEW(struct subscriber);

    *subscriber = (struct subscriber){ .observer = *observer, .arg = arg };
    LL_APPEND(catalog->observers, subscriber);
}

static void mark(struct stamp **pending, struct stamp *stamp, enum change change)
{
    if (stamp->pending == CHANGE_NONE)
        LL_PREPEND2(*pending, stamp, next_pending);
    stamp->pending = MAX(stamp->pending, change);
}

void mark_source(struct catalog *catalog, struct source *source, enum change change)
{
    mark(&catalog->changes.sources, &SOURCE_STATE(source)->stamp, change);
}

void mark_node(struct catalog *catalog, struct node *node, enum change change)
{
    mark(&catalog->changes.nodes, &NODE_STATE(node)->stamp, change);
    mark_source(catalog, node->source, change);
}

static void add_notice(struct changes *changes, struct notice borrowed)
{
    struct arena *arena = &changes->arena;
    struct notice *notice = ARENA_NEW(arena, struct notice);

    notice->kind = borrowed.kind;
    notice->peer = borrowed.peer ? arena_strdup(arena, borrowed.peer) : NULL;
    notice->parent = arena_strdup(arena, borrowed.parent);
    notice->key = arena_strdup(arena, borrowed.key);
    DL_APPEND(changes->notices, notice);
}

void mark_instance(struct catalog *catalog, struct instance *instance, enum change change)
{
    struct service *service = instance->service;

    mark(&catalog->changes.services, &SERVICE_STATE(service)->stamp, change);
    mark_node(catalog, instance->node, change);
    if (INSTANCE_STATE(instance)->noted_round == catalog->round)
        return;
    INSTANCE_STATE(instance)->noted_round = catalog->round;

    char *key = instance_key(instance->node->name, instance_service(instance)->id);
    add_notice(&catalog->changes, (struct notice){ .kind = NOTICE_INSTANCE,
                                                   .peer = service->source->peer,
                                                   .parent = service->name,
                                                   .key = key });
    free(key);
}

void mark_instances_of(struct catalog *catalog, struct node *node, enum change change)
{
    struct instance *instance;

    mark_node(catalog, node, change);
    DL_FOREACH(node->instances, instance)
        mark_instance(catalog, instance, change);
}

void mark_check(struct catalog *catalog, const Wire__Check *check)
{
    add_notice(&catalog->changes,
               (struct notice){ .kind = NOTICE_CHECK, .parent = check->node, .key = check->id });
}

/* Gives a stamp the present index, and returns how deep its change went. */
static enum change restamp(struct stamp *stamp, uint64_t index)
{
    enum change change = stamp->pending;

    stamp->pending = CHANGE_NONE;
    stamp->health_index = index;
    if (change >= CHANGE_INSTANCE)
        stamp->instance_index = index;
    if (change >= CHANGE_NODE)
        stamp->node_index = index;
    return change;
}

static void publish_service(struct catalog *catalog, struct service_state *state)
{
    const char *peer = state->service.source->peer, *name = state->service.name;

    if (restamp(&state->stamp, catalog->index) >= CHANGE_INSTANCE)
        watches_wake(catalog, (struct topic){ TOPIC_SERVICE, peer, name });
    watches_wake(catalog, (struct topic){ TOPIC_SERVICE_HEALTH, peer, name });
    if (service_prune(&state->service))
        catalog->absent_index = catalog->index;
}

static void publish_node(struct catalog *catalog, struct node_state *state)
{
    const char *peer = state->node.source->peer, *name = state->node.name;

    if (restamp(&state->stamp, catalog->index) >= CHANGE_INSTANCE)
        watches_wake(catalog, (struct topic){ TOPIC_NODE, peer, name });
    watches_wake(catalog, (struct topic){ TOPIC_NODE_HEALTH, peer, name });
    if (node_prune(&state->node))
        catalog->absent_index = catalog->index;
}

static void publish_source(struct catalog *catalog, struct source_state *state)
{
    const char *peer = state->source.peer;
    enum change change = restamp(&state->stamp, catalog->index);

    if (change >= CHANGE_NODE)
        watches_wake(catalog, (struct topic){ .kind = TOPIC_NODES, .peer = peer });
    if (change >= CHANGE_INSTANCE)
        watches_wake(catalog, (struct topic){ .kind = TOPIC_SERVICES, .peer = peer });
    watches_wake(catalog, (struct topic){ .kind = TOPIC_HEALTH, .peer = peer });
    if (source_prune(catalog, &state->source))
        catalog->absent_index = catalog->index;
}

static void publish_stamps(struct catalog *catalog, const struct changes *changes)
{
    struct stamp *stamp, *next;

    /* A peer's settings change with no commit, and so may have to run ahead of the db. */
    catalog->index = MAX(db_index(catalog->db), catalog->index + 1);
    LL_FOREACH_SAFE2(changes->services, stamp, next, next_pending)
        publish_service(catalog, CONTAINER_OF(stamp, struct service_state, stamp));
    LL_FOREACH_SAFE2(changes->nodes, stamp, next, next_pending)
        publish_node(catalog, CONTAINER_OF(stamp, struct node_state, stamp));
    LL_FOREACH_SAFE2(changes->sources, stamp, next, next_pending)
        publish_source(catalog, CONTAINER_OF(stamp, struct source_state, stamp));
}

static void tell(const struct subscriber *subscriber, const struct changes *changes)
{
    const struct catalog_observer *observer = &subscriber->observer;
    const struct notice *notice;

    if (changes->exports && observer->exports_changed != NULL)
        observer->exports_changed(subscriber->arg);
    DL_FOREACH(changes->notices, notice) {
        if (notice->kind == NOTICE_INSTANCE && observer->instance_changed != NULL)
            observer->instance_changed(subscriber->arg, notice->peer, notice->parent, notice->key);
        if (notice->kind == NOTICE_CHECK && observer->check_changed != NULL)
            observer->check_changed(subscriber->arg, notice->parent, notice->key);
    }
    if (observer->settled != NULL)
        observer->settled(subscriber->arg);
}

void changes_publish(struct catalog *catalog)
{
    struct changes changes = catalog->changes;
    const struct subscriber *subscriber;

    if (changes.sources == NULL && changes.notices == NULL && !changes.exports)
        return;
    catalog->changes = (struct changes){ 0 }; /* An observer may begin the next round. */
    catalog->round++;
    if (changes.sources != NULL)
        publish_stamps(catalog, &changes);
    if (changes.exports) {
        catalog->exports_index = db_index(catalog->db);
        watches_wake(catalog, (struct topic){ .kind = TOPIC_EXPORTS });
    }
    LL_FOREACH(catalog->observers, subscriber)
        tell(subscriber, &changes);
    watches_run(catalog);
    arena_fini(&changes.arena);
}

void changes_fini(struct catalog *catalog)
{
    struct subscriber *subscriber, *next;

    LL_FOREACH_SAFE(catalog->observers, subscriber, next)
        free(subscriber);
    arena_fini(&catalog->changes.arena);
}
