/* Applies a peer's settings to what is imported from it. */
#include "base/slices.h"
#include "catalog/internal.h"

#define INSTANCES_AT_ONCE 1024

/* A walk over a source's instances, whose settings have changed. */
struct source_refresh {
    struct catalog *catalog;
    struct source_state *state;
    struct sliced_work *work;
    struct map_walk services, instances;
    enum change change; /* Of every instance. */
    bool detours;
};

void refresh_free(struct source_refresh *refresh)
{
    if (refresh == NULL)
        return;
    refresh->state->refresh = NULL;
    map_walk_stop(&refresh->services);
    map_walk_stop(&refresh->instances);
    sliced_work_free(refresh->work);
    free(refresh);
}

/* Frees it at the end. */
static bool refresh_one(void *arg)
{
    struct source_refresh *refresh = arg;
    struct catalog *catalog = refresh->catalog;
    struct instance *instance = map_walk_next(&refresh->instances);

    if (instance == NULL) {
        const struct service *service = map_walk_next(&refresh->services);

        if (service != NULL)
            map_walk_start(&refresh->instances, &service->instances);
        else
            refresh_free(refresh);
        return service != NULL;
    }
    if (refresh->detours)
        import_show(catalog, instance);
    if (refresh->change != CHANGE_NONE) {
        mark_instance(catalog, instance, refresh->change);
        mark_node(catalog, instance->node, refresh->change);
    }
    changes_publish_soon(catalog);
    return true;
}

/* One that is under way starts over, and then does for both. */
static void refresh_source(struct catalog *catalog, struct source_state *state, enum change change,
                           bool detours, size_t at_once)
{
    struct source_refresh *refresh = state->refresh;

    if (refresh == NULL) {
        refresh = state->refresh = NEW(struct source_refresh);
        refresh->catalog = catalog;
        refresh->state = state;
        refresh->work = sliced_work_new("applying a peering's settings", refresh_one, refresh);
    }
    refresh->change = MAX(refresh->change, change);
    refresh->detours |= detours;
    map_walk_stop(&refresh->instances);
    map_walk_start(&refresh->services, &state->source.services);
    sliced_work_wake(refresh->work);
    while (at_once-- > 0 && refresh_one(refresh)) {
    }
}

void catalog_configure_peer(struct catalog *catalog, const char *peer,
                            const struct source_settings *settings)
{
    struct source *source = source_obtain(catalog, peer);
    struct source_state *state = SOURCE_STATE(source);
    struct source_settings before = source->settings;
    /* At the start nobody is kept waiting, and nobody must see a far address meanwhile. */
    size_t at_once = state->known ? INSTANCES_AT_ONCE : SIZE_MAX;

    state->known = settings != NULL;
    source->settings = settings ? *settings : (struct source_settings){ 0 };

    bool detours = source->settings.use_tunnels != before.use_tunnels;
    enum change change = source->settings.stale != before.stale ? CHANGE_HEALTH : CHANGE_NONE;
    if (source->settings.use_wan_addresses != before.use_wan_addresses)
        change = CHANGE_NODE;
    if (source->instance_count > 0 && (detours || change != CHANGE_NONE))
        refresh_source(catalog, state, change, detours, at_once);
    if (state->stamp.pending == CHANGE_NONE && source_prune(catalog, source))
        catalog->absent_index = MAX(catalog->absent_index, catalog->index);
}
