#include "catalog/views.h"

#include "base/text.h"
#include "catalog/internal.h"

void catalog_set_failover(struct catalog *catalog, char *const *peers, size_t count,
                          bool merge_imports)
{
    for (size_t i = 0; i < count; i++)
        map_put(&catalog->failover_peers, peers[i], catalog);
    catalog->merges_imports = merge_imports;
}

const char *catalog_default_view(const struct catalog *catalog)
{
    return catalog->merges_imports ? MERGED_VIEW : NULL;
}

bool view_is_merged(const char *view)
{
    return view != NULL && streq(view, MERGED_VIEW);
}

static bool can_serve(const struct service *service)
{
    return service != NULL &&
           service->health_counts[HEALTH_CRITICAL] < map_count(&service->instances);
}

const struct service *catalog_failover_service(const struct catalog *catalog, const char *name)
{
    const struct service *best = catalog_service(catalog, NULL, name);
    const void *peer;

    MAP_FOREACH(&catalog->failover_peers, peer) {
        if (can_serve(best))
            break;

        const struct service *service = catalog_service(catalog, MAP_KEY(peer), name);
        if (best == NULL || can_serve(service))
            best = service;
    }
    return best;
}

static void *values_of(struct by_peer run)
{
    void **values = xcalloc(run.count + 1, sizeof(void *));

    for (size_t i = 0; i < run.count; i++)
        values[i] = run.slots[i].value;
    return values;
}

const struct source **view_sources(const struct catalog *catalog, const char *view)
{
    if (view != NULL && !view_is_merged(view))
        return values_of(by_peer_matching(&catalog->sorted_peers, view));

    const struct source **sources =
        xcalloc(map_count(&catalog->failover_peers) + 2, sizeof(void *));
    const void *peer;
    size_t count = 0;

    sources[count++] = &catalog->local.source;
    MAP_FOREACH(&catalog->failover_peers, peer) {
        if (view != NULL && (sources[count] = catalog_source(catalog, MAP_KEY(peer))) != NULL)
            count++;
    }
    return sources;
}

const struct service **view_services(const struct catalog *catalog, const char *view,
                                     const char *name)
{
    if (view != NULL && !view_is_merged(view))
        return values_of(by_peer_matching(map_get(&catalog->namesakes, fold(name).text), view));

    const struct service **services = xcalloc(2, sizeof(void *));
    services[0] =
        view ? catalog_failover_service(catalog, name) : catalog_service(catalog, NULL, name);
    return services;
}
