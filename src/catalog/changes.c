/* Collects what a commit changes and, once the catalog is whole, tells observers and watches. */
#include <utlist.h>

#include "catalog/grants.h"
#include "catalog/internal.h"

struct notice {
    enum notice_kind {
        NOTICE_INSTANCE,
        NOTICE_SERVICE,
        NOTICE_NODE,
        NOTICE_CHECK,
        NOTICE_GRANT,
    } kind;
    const char *peer;
    const char *parent, *key; /* A service and an instance's key, or a node and a check's ID. */
    const struct grant *grant;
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

static void mark_within_node(struct catalog *catalog, struct node *node, enum change change)
{
    mark(&catalog->changes.nodes, &NODE_STATE(node)->stamp, change);
    mark_source(catalog, node->source, change);
}

void mark_node(struct catalog *catalog, struct node *node, enum change change)
{
    NODE_STATE(node)->noteworthy = catalog->loaded;
    mark_within_node(catalog, node, change);
}

static const char *kept(struct changes *changes, const char *text)
{
    return text ? arena_strdup(&changes->arena, text) : NULL;
}

static struct notice *add_notice(struct changes *changes, enum notice_kind kind, const char *peer,
                                 const char *parent, const char *key)
{
    struct notice *notice = ARENA_NEW(&changes->arena, struct notice);

    notice->kind = kind;
    notice->peer = kept(changes, peer);
    notice->parent = kept(changes, parent);
    notice->key = kept(changes, key);
    DL_APPEND(changes->notices, notice);
    return notice;
}

void mark_instance(struct catalog *catalog, struct instance *instance, enum change change)
{
    struct service *service = instance->service;

    instance_rate(instance);
    mark(&catalog->changes.services, &SERVICE_STATE(service)->stamp, change);
    mark_within_node(catalog, instance->node, change);
    if (!catalog->loaded || INSTANCE_STATE(instance)->noted_round == catalog->round)
        return;
    INSTANCE_STATE(instance)->noted_round = catalog->round;
    add_notice(&catalog->changes, NOTICE_INSTANCE, service->source->peer, service->name,
               instance_own_key(instance));
}

void mark_instances_of(struct catalog *catalog, struct node *node, enum change change)
{
    struct instance *instance;

    mark_node(catalog, node, change);
    if (NODE_STATE(node)->is_crowded) {
        refresh_node(catalog, node, change);
        return;
    }
    DL_FOREACH(node->instances, instance)
        mark_instance(catalog, instance, change);
}

void mark_check(struct catalog *catalog, const Wire__Check *check)
{
    add_notice(&catalog->changes, NOTICE_CHECK, NULL, check->node, check->id);
}

void mark_grant(struct catalog *catalog, const struct grant *grant)
{
    struct changes *changes = &catalog->changes;
    struct grant *copy = arena_copy(&changes->arena, grant, sizeof(*grant));

    copy->service = kept(changes, grant->service);
    copy->from_peer = kept(changes, grant->from_peer);
    copy->consumer = kept(changes, grant->consumer);
    add_notice(changes, NOTICE_GRANT, NULL, NULL, NULL)->grant = copy;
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

static void publish_grants(struct catalog *catalog, uint64_t index)
{
    catalog->grants_index = MAX(catalog->grants_index, index);
    watches_wake(catalog, (struct topic){ .kind = TOPIC_GRANTS });
}

static enum standing standing_of(const struct service *service)
{
    if (map_count(&service->instances) == 0)
        return STANDING_ABSENT;
    if (service_is_spent(service))
        return STANDING_SPENT;
    return service_is_plain(service) ? STANDING_PLAIN : STANDING_OTHER;
}

static void publish_service(struct catalog *catalog, struct changes *changes,
                            struct service_state *state)
{
    const char *peer = state->service.source->peer, *name = state->service.name;
    enum standing standing = standing_of(&state->service);

    if (standing != state->standing || state->respelt) {
        add_notice(changes, NOTICE_SERVICE, peer, name, NULL);
        if (peer == NULL || catalog_relays(catalog, peer))
            publish_grants(catalog, catalog->index);
    }
    state->standing = standing;
    state->respelt = false;
    if (restamp(&state->stamp, catalog->index) >= CHANGE_INSTANCE)
        watches_wake(catalog, (struct topic){ TOPIC_SERVICE, peer, name });
    watches_wake(catalog, (struct topic){ TOPIC_SERVICE_HEALTH, peer, name });
    if (service_prune(catalog, &state->service))
        catalog->absent_index = catalog->index;
}

static void publish_node(struct catalog *catalog, struct changes *changes, struct node_state *state)
{
    const char *peer = state->node.source->peer, *name = state->node.name;

    if (state->noteworthy)
        add_notice(changes, NOTICE_NODE, peer, name, NULL);
    state->noteworthy = false;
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

static void publish_stamps(struct catalog *catalog, struct changes *changes)
{
    struct stamp *stamp, *next;

    /* A peer's settings change with no commit, and so may have to run ahead of the db. */
    catalog->index = MAX(db_index(catalog->db), catalog->index + 1);
    LL_FOREACH_SAFE2(changes->services, stamp, next, next_pending)
        publish_service(catalog, changes, CONTAINER_OF(stamp, struct service_state, stamp));
    LL_FOREACH_SAFE2(changes->nodes, stamp, next, next_pending)
        publish_node(catalog, changes, CONTAINER_OF(stamp, struct node_state, stamp));
    LL_FOREACH_SAFE2(changes->sources, stamp, next, next_pending)
        publish_source(catalog, CONTAINER_OF(stamp, struct source_state, stamp));
}

static void tell_of(const struct catalog_observer *observer, void *arg, const struct notice *notice)
{
    if (notice->kind == NOTICE_INSTANCE && observer->instance_changed != NULL)
        observer->instance_changed(arg, notice->peer, notice->parent, notice->key);
    if (notice->kind == NOTICE_SERVICE && observer->service_changed != NULL)
        observer->service_changed(arg, notice->peer, notice->parent);
    if (notice->kind == NOTICE_NODE && observer->node_changed != NULL)
        observer->node_changed(arg, notice->peer, notice->parent);
    if (notice->kind == NOTICE_CHECK && observer->check_changed != NULL)
        observer->check_changed(arg, notice->parent, notice->key);
    if (notice->kind == NOTICE_GRANT && observer->grant_changed != NULL)
        observer->grant_changed(arg, notice->grant);
}

/* A load leaves no notice of each instance, since it would be of all there are. */
static void tell_of_source(const struct catalog *catalog, const struct source *source)
{
    const struct subscriber *subscriber;
    const struct service *service;
    const struct instance *instance;

    MAP_FOREACH(&source->services, service) {
        MAP_FOREACH(&service->instances, instance) {
            LL_FOREACH(catalog->observers, subscriber) {
                if (subscriber->observer.instance_changed != NULL)
                    subscriber->observer.instance_changed(subscriber->arg, source->peer,
                                                          service->name, MAP_KEY(instance));
            }
            db_drop_messages(catalog->db);
        }
    }
}

static void tell_of_load(const struct catalog *catalog)
{
    const struct source_state *peer;

    tell_of_source(catalog, &catalog->local.source);
    MAP_FOREACH(&catalog->peers, peer)
        tell_of_source(catalog, &peer->source);
}

static void tell(const struct subscriber *subscriber, const struct changes *changes)
{
    const struct catalog_observer *observer = &subscriber->observer;
    const struct notice *notice;

    if (changes->exports && observer->exports_changed != NULL)
        observer->exports_changed(subscriber->arg);
    DL_FOREACH(changes->notices, notice)
        tell_of(observer, subscriber->arg, notice);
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
    if (changes.exports)
        publish_grants(catalog, MAX(db_index(catalog->db), catalog->index));
    if (changes.entry) {
        catalog->exports_index = db_index(catalog->db);
        watches_wake(catalog, (struct topic){ .kind = TOPIC_EXPORTS });
    }
    if (changes.is_load)
        tell_of_load(catalog);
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
