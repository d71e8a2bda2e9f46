#include "peerstream/bulletin.h"

#include "base/loop.h"

#define BULLETIN_TABLE "peering-bulletin"
#define GATHERING_MS 100 /* So that a storm of reconnects costs few commits. */
#define MOST_NAMES 100

static bool has_readers(const struct peerstream *ps)
{
    size_t count;

    cluster_members(ps->cluster, &count);
    return ps->leading && count > 1;
}

/* One at a time, or they would queue up behind a slow store. */
static void schedule(struct bulletin *bulletin)
{
    bool has_news = bulletin->about_all || map_count(&bulletin->names) > 0;

    if (has_news && !bulletin->writing && !timer_is_pending(bulletin->timer))
        timer_start(bulletin->timer, GATHERING_MS);
}

/* NULL stands for any peering. */
static void add_to_next(struct peerstream *ps, const char *name)
{
    struct bulletin *bulletin = &ps->bulletin;

    if (!has_readers(ps))
        return;
    if (name == NULL || map_count(&bulletin->names) == MOST_NAMES)
        bulletin->about_all = true;
    else
        map_put(&bulletin->names, name, bulletin);
    schedule(bulletin);
}

void bulletin_announce(const struct peering *peering)
{
    peering_announce(peering);
    add_to_next(peering->ps, peering->name);
}

/* One bulletin on its way to the store. */
struct edition {
    struct peerstream *ps;
    struct arena arena;
    Stored__Bulletin stored;
};

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct edition *edition = arg;
    const struct record *last = db_get(edition->ps->db, BULLETIN_TABLE);

    edition->stored.previous_index = last != NULL ? last->modify_index : 0;
    if (edition->ps->leading)
        batch_put(batch, DB_KEY(BULLETIN_TABLE), &edition->stored);
    return true;
}

static void on_written(void *arg, const struct error *err)
{
    struct edition *edition = arg;

    edition->ps->bulletin.writing = false;
    if (err != NULL)
        add_to_next(edition->ps, NULL);
    schedule(&edition->ps->bulletin);
    arena_fini(&edition->arena);
    free(edition);
}

static void publish(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct peerstream *ps = arg;
    struct edition *edition = NEW(struct edition);
    Stored__Bulletin *stored = &edition->stored;
    const void *named;

    edition->ps = ps;
    stored__bulletin__init(stored);
    stored->about_all = ps->bulletin.about_all;
    stored->names = ARENA_ARRAY(&edition->arena, char *, MOST_NAMES);
    MAP_FOREACH(&ps->bulletin.names, named)
        stored->names[stored->n_names++] = arena_strdup(&edition->arena, MAP_KEY(named));
    ps->bulletin.about_all = false;
    ps->bulletin.writing = true;
    map_fini(&ps->bulletin.names, NULL);
    db_submit(ps->db, (struct scope){ .area = BULLETIN_TABLE }, &ops, edition);
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct peerstream *ps = arg;

    ps->bulletin.unread = now != NULL && !ps->leading ? now->message : NULL;
    ps->bulletin.last_read = old != NULL ? old->modify_index : 0;
}

static void on_settled(void *arg)
{
    struct peerstream *ps = arg;
    const Stored__Bulletin *stored = ps->bulletin.unread;
    const struct peering *peering;

    ps->bulletin.unread = NULL;
    if (stored == NULL)
        return;
    /* A member that was cut off may have skipped some. */
    if (stored->about_all || stored->previous_index != ps->bulletin.last_read) {
        MAP_FOREACH(&ps->by_name, peering)
            peering_announce(peering);
        return;
    }
    for (size_t i = 0; i < stored->n_names; i++) {
        if ((peering = map_get(&ps->by_name, stored->names[i])) != NULL)
            peering_announce(peering);
    }
}

void bulletin_init(struct peerstream *ps)
{
    static const struct table table = {
        .name = BULLETIN_TABLE,
        .type = &stored__bulletin__descriptor,
        .changed = on_changed,
        .settled = on_settled,
    };

    ps->bulletin.timer = timer_new(publish, ps);
    db_add_table(ps->db, &table, ps);
}

void bulletin_fini(struct peerstream *ps)
{
    timer_free(ps->bulletin.timer);
    map_fini(&ps->bulletin.names, NULL);
}
