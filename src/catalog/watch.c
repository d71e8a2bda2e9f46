#include <utlist.h>

#include "base/text.h"
#include "catalog/internal.h"
#include "catalog/views.h"

struct watched_topic {
    char *key, *view;
    uint64_t index; /* Of a view of several sources, once worked out and until it is woken. */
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

static bool is_about_service(enum topic_kind kind)
{
    return kind == TOPIC_SERVICE || kind == TOPIC_SERVICE_HEALTH;
}

static uint64_t index_in_source(const struct catalog *catalog, struct topic topic)
{
    const struct source *source = catalog_source(catalog, topic.peer);

    if (source == NULL)
        return catalog->absent_index;
    if (topic.kind >= TOPIC_SERVICES)
        return stamped_index(&SOURCE_STATE(source)->stamp, topic.kind);
    if (is_about_service(topic.kind)) {
        const struct service *service = catalog_service(catalog, topic.peer, topic.name);

        return service ? stamped_index(&SERVICE_STATE(service)->stamp, topic.kind)
                       : catalog->absent_index;
    }
    const struct node *node = catalog_node_any_case(catalog, topic.peer, topic.name);
    if (node == NULL)
        return catalog->absent_index;

    /* One that is spelt otherwise may stand in for a newer one that has been removed. */
    uint64_t index = stamped_index(&NODE_STATE(node)->stamp, topic.kind);
    return streq(node->name, topic.name) ? index : MAX(index, catalog->absent_index);
}

/* Whatever has left the view did so no later than absent_index. */
static uint64_t index_in_view(const struct catalog *catalog, struct topic topic)
{
    uint64_t index = catalog->absent_index;

    if (is_about_service(topic.kind) && !view_is_merged(topic.peer)) {
        struct by_peer run =
            by_peer_matching(map_get(&catalog->namesakes, fold(topic.name).text), topic.peer);

        for (size_t i = 0; i < run.count; i++)
            index =
                MAX(index, stamped_index(&SERVICE_STATE(run.slots[i].value)->stamp, topic.kind));
        return index;
    }
    const struct source **sources = view_sources(catalog, topic.peer);
    for (size_t i = 0; sources[i] != NULL; i++) {
        uint64_t own =
            index_in_source(catalog, (struct topic){ topic.kind, sources[i]->peer, topic.name });

        index = MAX(index, own);
    }
    free(sources);
    return index;
}

/* Leaves out what the kind does not take. What is merged depends on health, whatever it shows. */
static struct topic normalised(struct topic topic)
{
    if (topic.kind >= TOPIC_SERVICES)
        topic.name = "";
    if (topic.kind >= TOPIC_EXPORTS)
        topic.peer = NULL;
    if (view_is_merged(topic.peer) && topic.kind == TOPIC_SERVICE)
        topic.kind = TOPIC_SERVICE_HEALTH;
    if (view_is_merged(topic.peer) && topic.kind == TOPIC_SERVICES)
        topic.kind = TOPIC_HEALTH;
    return topic;
}

static char *topic_key(struct topic topic)
{
    const char kind[] = { (char)('a' + topic.kind), '\0' };

    return text_lower(DB_KEY(kind, topic.peer ? topic.peer : "", topic.name));
}

static struct watched_topic *find_watched(const struct catalog *catalog, struct topic topic)
{
    char *key = topic_key(topic);
    struct watched_topic *watched = map_get(&catalog->topics, key);

    free(key);
    return watched;
}

static uint64_t index_of(const struct catalog *catalog, struct topic topic)
{
    if (topic.kind == TOPIC_EXPORTS) /* Clients pass it back as `cas`. */
        return catalog->exports ? catalog->exports->modify_index : catalog->exports_index;
    if (topic.kind == TOPIC_GRANTS)
        return catalog->grants_index;
    if (topic.peer == NULL || !(pattern_is_wild(topic.peer) || view_is_merged(topic.peer)))
        return index_in_source(catalog, topic);

    struct watched_topic *watched = find_watched(catalog, topic);
    if (watched == NULL)
        return index_in_view(catalog, topic);
    if (watched->index == 0)
        watched->index = index_in_view(catalog, topic);
    return watched->index;
}

uint64_t catalog_index(const struct catalog *catalog, struct topic topic)
{
    uint64_t index = index_of(catalog, normalised(topic));

    return MAX(index, 1);
}

struct watch *catalog_watch(struct catalog *catalog, struct topic topic, void (*changed)(void *arg),
                            void *arg)
{
    struct watch *watch = NEW(struct watch);
    struct watched_topic *watched = find_watched(catalog, topic = normalised(topic));

    if (watched == NULL) {
        watched = NEW(struct watched_topic);
        watched->key = topic_key(topic);
        watched->view = xstrdup(topic.peer ? topic.peer : "");
        map_put(&catalog->topics, watched->key, watched);
        pattern_lengths_count(&catalog->watched_patterns, watched->view, true);
    }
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
        pattern_lengths_count(&watch->catalog->watched_patterns, watched->view, false);
        free(watched->view);
        free(watched->key);
        free(watched);
    }
    free(watch);
}

static void wake_view(struct catalog *catalog, struct topic topic, const char *view)
{
    topic.peer = view;

    struct watched_topic *watched = find_watched(catalog, normalised(topic));
    struct watch *watch;
    if (watched == NULL)
        return;
    watched->index = 0;
    /* They are queued together and run before anything else is published. */
    if (watched->watches->prev_woken != NULL && watched->watches->prev->prev_woken != NULL)
        return;
    DL_FOREACH(watched->watches, watch) {
        if (watch->prev_woken == NULL)
            DL_APPEND2(catalog->woken, watch, prev_woken, next_woken);
    }
}

void watches_wake(struct catalog *catalog, struct topic topic)
{
    const char *view;

    if (map_count(&catalog->topics) == 0)
        return;
    if (topic.peer == NULL) {
        wake_view(catalog, topic, NULL);
    } else {
        EACH_KEY_FOR(topic.peer, &catalog->watched_patterns, view)
        wake_view(catalog, topic, view);
    }
    if (topic.peer == NULL || map_get(&catalog->failover_peers, topic.peer) != NULL)
        wake_view(catalog, topic, MERGED_VIEW);
}

void watches_run(struct catalog *catalog)
{
    while (catalog->woken != NULL) {
        struct watch *watch = catalog->woken;

        dequeue(watch);
        watch->changed(watch->arg);
    }
}
