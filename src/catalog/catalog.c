#include "base/loop.h"
#include "catalog/internal.h"

static void exports_changed(void *arg, const struct record *old UNUSED, const struct record *now)
{
    struct catalog *catalog = arg;

    catalog->exports = now;
    catalog->changes.exports = true;
}

static void raise_stored_index(struct catalog *catalog);

static bool prepare_raise(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct catalog *catalog = arg;

    if (catalog->index > db_index(catalog->db))
        batch_raise_index(batch, catalog->index);
    return true;
}

static void raise_done(void *arg, const struct error *err)
{
    struct catalog *catalog = arg;

    catalog->raising_index = false;
    if (err == NULL)
        raise_stored_index(catalog);
}

/* After a restart every topic begins at the db's index, which must therefore catch up with ours. */
static void raise_stored_index(struct catalog *catalog)
{
    static const struct write_ops ops = { .prepare = prepare_raise, .done = raise_done };

    if (catalog->raising_index || catalog->index <= db_index(catalog->db))
        return;
    catalog->raising_index = true;
    db_submit(catalog->db, (struct scope){ .area = "index" }, &ops, catalog);
}

static void publish_outside_commit(void *arg)
{
    changes_publish(arg);
    raise_stored_index(arg);
}

static void settled(void *arg)
{
    struct catalog *catalog = arg;

    if (!catalog->loaded) {
        struct source_state *peer;

        /* Whatever is absent now may have been removed by the last commit before the restart. */
        catalog->loaded = true;
        catalog->absent_index = catalog->exports_index = db_index(catalog->db);
        mark_source(catalog, &catalog->local.source, CHANGE_NODE);
        MAP_FOREACH(&catalog->peers, peer)
            mark_source(catalog, &peer->source, CHANGE_NODE);
    }
    changes_publish(catalog);
    raise_stored_index(catalog); /* An earlier attempt may have failed. */
}

struct catalog *catalog_new(struct db *db)
{
    static const struct table exports_table = {
        .name = "exports",
        .type = &stored__exports__descriptor,
        .changed = exports_changed,
        .settled = settled,
    };
    struct catalog *catalog = NEW(struct catalog);

    catalog->db = db;
    catalog->round = 1;
    catalog->publisher = timer_new(publish_outside_commit, catalog);
    db_add_table(db, &node_table, catalog);
    db_add_table(db, &instance_table, catalog);
    db_add_table(db, &check_table, catalog);
    db_add_table(db, &import_table, catalog);
    db_add_table(db, &exports_table, catalog);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    struct source_state *peer;

    if (catalog == NULL)
        return;
    MAP_FOREACH(&catalog->peers, peer)
        source_fini(&peer->source);
    map_fini(&catalog->peers, free);
    local_fini(catalog);
    changes_fini(catalog);
    timer_free(catalog->publisher);
    free(catalog);
}

const struct source *catalog_source(const struct catalog *catalog, const char *peer)
{
    const struct source_state *state = peer ? map_get(&catalog->peers, peer) : &catalog->local;

    return state ? &state->source : NULL;
}

const struct service *catalog_service(const struct catalog *catalog, const char *peer,
                                      const char *name)
{
    const struct source *source = catalog_source(catalog, peer);

    return source ? map_get(&source->services, name) : NULL;
}

const struct node *catalog_node(const struct catalog *catalog, const char *peer, const char *name)
{
    const struct source *source = catalog_source(catalog, peer);

    return source ? map_get(&source->nodes, name) : NULL;
}

const struct service *catalog_service_any_case(const struct catalog *catalog, const char *peer,
                                               const char *name)
{
    const struct source *source = catalog_source(catalog, peer);

    if (source == NULL)
        return NULL;
    return spellings_find(&SOURCE_STATE(source)->service_spellings, &source->services, name);
}

const struct node *catalog_node_any_case(const struct catalog *catalog, const char *peer,
                                         const char *name)
{
    const struct source *source = catalog_source(catalog, peer);

    if (source == NULL)
        return NULL;
    return spellings_find(&SOURCE_STATE(source)->node_spellings, &source->nodes, name);
}

static void *find_on_node(const struct map *map, const char *node, const char *id)
{
    char *key = instance_key(node, id);
    void *value = map_get(map, key);

    free(key);
    return value;
}

const struct instance *catalog_instance(const struct catalog *catalog, const char *node,
                                        const char *id)
{
    const struct instance *instance = find_on_node(&catalog->instances, node, id);

    return instance != NULL && instance->record != NULL ? instance : NULL;
}

const struct check *catalog_check(const struct catalog *catalog, const char *node, const char *id)
{
    return find_on_node(&catalog->checks, node, id);
}

const Stored__Exports *catalog_exports(const struct catalog *catalog)
{
    static const Stored__Exports none = STORED__EXPORTS__INIT;

    return catalog->exports ? catalog->exports->message : &none;
}

const struct record *catalog_exports_record(const struct catalog *catalog)
{
    return catalog->exports;
}

bool catalog_knows_peer(const struct catalog *catalog, const char *peer)
{
    const struct source_state *state = map_get(&catalog->peers, peer);

    return state != NULL && state->known;
}

const char **catalog_peers(const struct catalog *catalog)
{
    struct source_state **states = (struct source_state **)map_sorted(&catalog->peers);
    const char **names = xcalloc(map_count(&catalog->peers) + 1, sizeof(*names));
    size_t count = 0;

    for (size_t i = 0; states[i] != NULL; i++) {
        if (states[i]->known)
            names[count++] = states[i]->source.peer;
    }
    free(states);
    return names;
}

void catalog_configure_peer(struct catalog *catalog, const char *peer,
                            const struct source_settings *settings)
{
    struct source *source = source_obtain(catalog, peer);
    struct source_settings before = source->settings;
    struct node *node;

    SOURCE_STATE(source)->known = settings != NULL;
    source->settings = settings ? *settings : (struct source_settings){ 0 };

    bool moved = source->settings.use_wan_addresses != before.use_wan_addresses;
    if (moved || source->settings.stale != before.stale) {
        MAP_FOREACH(&source->nodes, node)
            mark_instances_of(catalog, node, moved ? CHANGE_NODE : CHANGE_HEALTH);
    }
    if (SOURCE_STATE(source)->stamp.pending != CHANGE_NONE)
        timer_defer(catalog->publisher); /* Not now: this may be the middle of a commit. */
    else if (source_prune(catalog, source))
        catalog->absent_index = MAX(catalog->absent_index, catalog->index);
}
