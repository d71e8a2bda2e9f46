#include <utlist.h>

#include "catalog/internal.h"

struct watched_topic {
    char *key;
    struct watch *watches;
};

struct watch {
    struct catalog *catalog;
    struct watched_topic *topic;
    void (*changed)(void *arg);
    void *arg;
    struct watch *prev, *next;
    struct watch *prev_woken, *next_woken; /* prev_woken is set while it is queued. */
};

static const struct stamp *stamp_of(const struct catalog *catalog, struct topic topic)
{
    const struct source *source = catalog_source(catalog, topic.peer);

    if (source == NULL)
        return NULL;
    if (topic.kind == TOPIC_SERVICE || topic.kind == TOPIC_SERVICE_HEALTH) {
        const struct service *service = map_get(&source->services, topic.name);

        return service ? &SERVICE_STATE(service)->stamp : NULL;
    }
    if (topic.kind == TOPIC_NODE || topic.kind == TOPIC_NODE_HEALTH) {
        const struct node *node = map_get(&source->nodes, topic.name);

        return node ? &NODE_STATE(node)->stamp : NULL;
    }
    return &SOURCE_STATE(source)->stamp;
}

static uint64_t index_of(const struct catalog *catalog, struct topic topic)
{
    if (topic.kind == TOPIC_EXPORTS) /* Clients pass it back as `cas`. */
        return catalog->exports ? catalog->exports->modify_index : catalog->exports_index;

    const struct stamp *stamp = stamp_of(catalog, topic);
    if (stamp == NULL)
        return catalog->absent_index;
    switch (topic.kind) {
    case TOPIC_SERVICE:
    case TOPIC_NODE:
    case TOPIC_SERVICES:
        return stamp->instance_index;
    case TOPIC_NODES:
        return stamp->node_index;
    default:
        return stamp->health_index;
    }
}

uint64_t catalog_index(const struct catalog *catalog, struct topic topic)
{
    uint64_t index = index_of(catalog, topic);

    return MAX(index, 1);
}

static char *topic_key(struct topic topic)
{
    const char kind[] = { (char)('a' + topic.kind), '\0' };
    bool has_peer = topic.peer != NULL && topic.kind != TOPIC_EXPORTS;
    bool has_name = topic.kind < TOPIC_SERVICES;

    return DB_KEY(kind, has_peer ? topic.peer : "", has_name ? topic.name : "");
}

struct watch *catalog_watch(struct catalog *catalog, struct topic topic, void (*changed)(void *arg),
                            void *arg)
{
    struct watch *watch = NEW(struct watch);
    char *key = topic_key(topic);
    struct watched_topic *watched = map_get(&catalog->topics, key);

    if (watched == NULL) {
        watched = NEW(struct watched_topic);
        watched->key = xstrdup(key);
        map_put(&catalog->topics, key, watched);
    }
    free(key);
    *watch = (struct watch){ .catalog = catalog, .topic = watched, .changed = changed, .arg = arg };
    DL_APPEND(watched->watches, watch);
    return watch;
}

static void dequeue(struct watch *watch)
{
    DL_DELETE2(watch->catalog->woken, watch, prev_woken, next_woken);
    watch->prev_woken = NULL;
}

void watch_free(struct watch *watch)
{
    if (watch == NULL)
        return;
    struct watched_topic *watched = watch->topic;

    if (watch->prev_woken != NULL)
        dequeue(watch);
    DL_DELETE(watched->watches, watch);
    if (watched->watches == NULL) {
        map_remove(&watch->catalog->topics, watched->key);
        free(watched->key);
        free(watched);
    }
    free(watch);
}

void watches_wake(struct catalog *catalog, struct topic topic)
{
    if (map_count(&catalog->topics) == 0)
        return;
    char *key = topic_key(topic);
    const struct watched_topic *watched = map_get(&catalog->topics, key);
    struct watch *watch;

    free(key);
    if (watched == NULL)
        return;
    DL_FOREACH(watched->watches, watch) {
        if (watch->prev_woken == NULL)
            DL_APPEND2(catalog->woken, watch, prev_woken, next_woken);
    }
}

void watches_run(struct catalog *catalog)
{
    while (catalog->woken != NULL) {
        struct watch *watch = catalog->woken;

        dequeue(watch);
        watch->changed(watch->arg);
    }
}
