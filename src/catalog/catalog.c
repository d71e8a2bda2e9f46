#include "base/loop.h"
#include "catalog/internal.h"

const Stored__Exports no_exports = STORED__EXPORTS__INIT;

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

void changes_publish_soon(struct catalog *catalog)
{
    if (catalog->loaded && catalog->changes.sources != NULL)
        timer_defer(catalog->publisher);
}

static void settled(void *arg)
{
    struct catalog *catalog = arg;

    if (!catalog->loaded) {
        struct source_state *peer;

        /* Whatever is absent now may have been removed by the last commit before the restart. */
        catalog->loaded = catalog->changes.is_load = true;
        catalog->absent_index = catalog->exports_index = catalog->grants_index =
            db_index(catalog->db);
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
        .changed = exports_entry_changed,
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
    db_add_table(db, &exports_part_table, catalog);
    db_add_table(db, &exports_table, catalog);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    struct source_state *peer;

    if (catalog == NULL)
        return;
    MAP_FOREACH(&catalog->peers, peer)
        source_fini(catalog, &peer->source);
    map_fini(&catalog->peers, free);
    free(catalog->sorted_peers.slots);
    map_fini(&catalog->failover_peers, NULL);
    grants_fini(catalog);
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

    return source ? map_get(&source->services, fold(name).text) : NULL;
}

const struct node *catalog_node(const struct catalog *catalog, const char *peer, const char *name)
{
    const struct source *source = catalog_source(catalog, peer);

    return source ? map_get(&source->nodes, name) : NULL;
}

const struct node *catalog_node_any_case(const struct catalog *catalog, const char *peer,
                                         const char *name)
{
    const struct source *source = catalog_source(catalog, peer);

    if (source == NULL)
        return NULL;
    return spellings_find(&SOURCE_STATE(source)->node_spellings, &source->nodes, name);
}

const Stored__Exports *catalog_exports(const struct catalog *catalog)
{
    return catalog->exports ? catalog->exports->message : &no_exports;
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
    const struct by_peer *peers = &catalog->sorted_peers;
    const char **names = xcalloc(peers->count + 1, sizeof(*names));
    size_t count = 0;

    for (size_t i = 0; i < peers->count; i++) {
        if (SOURCE_STATE(peers->slots[i].value)->known)
            names[count++] = peers->slots[i].peer;
    }
    return names;
}

void catalog_configure_peer(struct catalog *catalog, const char *peer,
                            const struct source_settings *settings)
{
    struct source *source = source_obtain(catalog, peer);
    struct source_state *state = SOURCE_STATE(source);
    struct source_settings before = source->settings;
    /* At the start nobody is kept waiting, and nobody must see a far address meanwhile. */
    bool all_at_once = !state->known;

    state->known = settings != NULL;
    source->settings = settings ? *settings : (struct source_settings){ 0 };

    bool detours = source->settings.use_tunnels != before.use_tunnels;
    enum change change = source->settings.stale != before.stale ? CHANGE_HEALTH : CHANGE_NONE;
    if (source->settings.use_wan_addresses != before.use_wan_addresses)
        change = CHANGE_NODE;
    if (source->instance_count > 0 && (detours || change != CHANGE_NONE))
        refresh_source(catalog, source, change, detours, all_at_once);
    if (state->stamp.pending == CHANGE_NONE && source_prune(catalog, source))
        catalog->absent_index = MAX(catalog->absent_index, catalog->index);
}
