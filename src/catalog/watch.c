#include <utlist.h>

#include "base/text.h"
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

static uint64_t stamped_index(const struct stamp *stamp, enum topic_kind kind)
{
    switch (kind) {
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

/* One that is spelt otherwise may stand in for a newer one that has been removed. */
static uint64_t named_index(const struct catalog *catalog, struct topic topic, const char *name,
                            const struct stamp *stamp)
{
    uint64_t index = stamped_index(stamp, topic.kind);

    return streq(name, topic.name) ? index : MAX(index, catalog->absent_index);
}

static uint64_t index_of(const struct catalog *catalog, struct topic topic)
{
    if (topic.kind == TOPIC_EXPORTS) /* Clients pass it back as `cas`. */
        return catalog->exports ? catalog->exports->modify_index : catalog->exports_index;

    if (topic.kind == TOPIC_SERVICE || topic.kind == TOPIC_SERVICE_HEALTH) {
        const struct service *service = catalog_service_any_case(catalog, topic.peer, topic.name);

        if (service != NULL)
            return named_index(catalog, topic, service->name, &SERVICE_STATE(service)->stamp);
    } else if (topic.kind == TOPIC_NODE || topic.kind == TOPIC_NODE_HEALTH) {
        const struct node *node = catalog_node_any_case(catalog, topic.peer, topic.name);

        if (node != NULL)
            return named_index(catalog, topic, node->name, &NODE_STATE(node)->stamp);
    } else {
        const struct source *source = catalog_source(catalog, topic.peer);

        if (source != NULL)
            return stamped_index(&SOURCE_STATE(source)->stamp, topic.kind);
    }
    return catalog->absent_index;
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

    return text_lower(DB_KEY(kind, has_peer ? topic.peer : "", has_name ? topic.name : ""));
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
