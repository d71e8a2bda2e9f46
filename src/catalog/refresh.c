/* One change to a peer's settings, or to a node, can concern any number of instances. */
#include "base/slices.h"
#include "catalog/internal.h"

#define INSTANCES_AT_ONCE 1024

struct catalog_refresh {
    struct catalog *catalog;
    struct source *source; /* One of these two. */
    struct node *node;
    struct catalog_refresh **owner;
    struct sliced_work *work;
    struct map_walk services, instances;
    enum change change; /* Of every instance. */
    bool detours, needs_round;
};

void refresh_free(struct catalog_refresh *refresh)
{
    if (refresh == NULL)
        return;
    *refresh->owner = NULL;
    map_walk_stop(&refresh->services);
    map_walk_stop(&refresh->instances);
    sliced_work_free(refresh->work);
    free(refresh);
}

/* At the end, frees it and returns false. */
static bool walk_on(struct catalog_refresh *refresh)
{
    const struct service *service = map_walk_next(&refresh->services);

    if (service != NULL) {
        map_walk_start(&refresh->instances, &service->instances);
        return true;
    }
    if (!refresh->needs_round) {
        refresh_free(refresh);
        return false;
    }
    refresh->needs_round = false;
    if (refresh->node != NULL)
        map_walk_start(&refresh->instances, &NODE_STATE(refresh->node)->by_key);
    else
        map_walk_start(&refresh->services, &refresh->source->services);
    return true;
}

static bool refresh_one(struct catalog_refresh *refresh)
{
    struct catalog *catalog = refresh->catalog;
    struct instance *instance = map_walk_next(&refresh->instances);

    if (instance == NULL)
        return walk_on(refresh);
    if (refresh->detours)
        import_show(catalog, instance);
    if (refresh->change != CHANGE_NONE && instance->record != NULL)
        mark_instance(catalog, instance, refresh->change);
    if (refresh->change == CHANGE_NODE && instance->record != NULL)
        mark_node(catalog, instance->node, CHANGE_NODE);
    return true;
}

static bool step(void *arg)
{
    struct catalog *catalog = ((struct catalog_refresh *)arg)->catalog;
    bool more = refresh_one(arg);

    changes_publish_soon(catalog);
    return more;
}

/* One that is under way goes on and then round again, so that frequent changes starve nobody. */
static void ask_for(struct catalog_refresh **owner, struct catalog_refresh wanted, bool all_at_once)
{
    struct catalog_refresh *refresh = *owner;

    if (refresh == NULL) {
        refresh = *owner = NEW(struct catalog_refresh);
        *refresh = wanted;
        refresh->owner = owner;
        refresh->work = sliced_work_new("marking instances", step, refresh);
    }
    refresh->change = MAX(refresh->change, wanted.change);
    refresh->detours |= wanted.detours;
    refresh->needs_round = true;
    for (size_t count = 0; all_at_once || count < INSTANCES_AT_ONCE; count++) {
        if (!refresh_one(refresh))
            return;
    }
    sliced_work_wake(refresh->work);
}

void refresh_source(struct catalog *catalog, struct source *source, enum change change,
                    bool detours, bool all_at_once)
{
    ask_for(&SOURCE_STATE(source)->refresh,
            (struct catalog_refresh){
                .catalog = catalog, .source = source, .change = change, .detours = detours },
            all_at_once);
    changes_publish_soon(catalog);
}

void refresh_node(struct catalog *catalog, struct node *node, enum change change)
{
    ask_for(&NODE_STATE(node)->refresh,
            (struct catalog_refresh){ .catalog = catalog, .node = node, .change = change },
            !catalog->loaded);
}
