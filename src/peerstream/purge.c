#include "peerstream/purge.h"

#include "catalog/imports.h"
#include "peerstream/settings.h"

struct purge {
    const struct catalog *catalog;
    struct arena arena;
    const char *peer;
    const Stored__Settings *settings;

    struct map_walk services, records;
    char *service;    /* The key of the one that is being removed, or NULL. */
    size_t spellings; /* How many of its spellings have been begun. */
};

static const struct spelling *next_spelling(struct purge *purge)
{
    const struct service *service = catalog_service(purge->catalog, purge->peer, purge->service);
    const struct spelling *spelling = service_spellings(service);

    for (size_t skip = purge->spellings++; spelling != NULL && skip > 0; skip--)
        spelling = spelling->next;
    return spelling;
}

static bool begin_next_service(struct purge *purge)
{
    const struct service *service = map_walk_next(&purge->services);
    bool goes = service != NULL &&
                (purge->settings == NULL || !settings_admit(purge->settings, service->name));
    replace_string(&purge->service, goes ? service->key : NULL);
    purge->spellings = 0;
    return service != NULL;
}

static bool step(void *arg, struct batch *batch)
{
    struct purge *purge = arg;
    const struct record *record = map_walk_next(&purge->records);

    if (record != NULL) {
        batch_remove(batch, xstrdup(record->key));
        return true;
    }
    const struct spelling *spelling = purge->service != NULL ? next_spelling(purge) : NULL;
    if (spelling == NULL)
        return begin_next_service(purge);
    map_walk_start(&purge->records, &spelling->records);
    return true;
}

static void release(void *arg)
{
    struct purge *purge = arg;

    map_walk_stop(&purge->services);
    map_walk_stop(&purge->records);
    arena_fini(&purge->arena);
    free(purge->service);
    free(purge);
}

void purge_imports(struct batch *batch, const struct catalog *catalog, const char *peer,
                   const Stored__Settings *settings)
{
    const struct source *source = catalog_source(catalog, peer);

    if (source == NULL || map_count(&source->services) == 0)
        return;

    struct purge *purge = NEW(struct purge);
    purge->catalog = catalog;
    purge->peer = arena_strdup(&purge->arena, peer);
    purge->settings = settings != NULL ? pb_copy(&purge->arena, settings) : NULL;
    map_walk_start(&purge->services, &source->services);
    batch_defer(batch, step, release, purge);
}
