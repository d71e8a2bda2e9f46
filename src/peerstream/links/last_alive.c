#include "peerstream/links/last_alive.h"

#include "base/clock.h"
#include "base/loop.h"
#include "peerstream/core.h"

#define LAST_ALIVE_TABLE "peering-pulse"
#define SHORTEST_INTERVAL 250
/* A cluster's successor is asked for the age of a link within seconds. A lone gateway has to be
 * started again first, and may have a disk that wears. */
#define INTERVAL_IN_A_CLUSTER (3 * SECOND)
#define INTERVAL_ALONE MINUTE

struct last_alive {
    struct timer *timer;
    int64_t written_at, due;
};

/* Often enough that imports go stale at most a quarter early. */
static int64_t interval_for(const struct peering *peering)
{
    int64_t stale_after = peering->stored->settings->stale_after_ms;
    int64_t longest =
        peerstream_has_followers(peering->ps) ? INTERVAL_IN_A_CLUSTER : INTERVAL_ALONE;

    return stale_after == 0 ? longest : MIN(MAX(stale_after / 4, SHORTEST_INTERVAL), longest);
}

void last_alive_cover(const struct peering *peering)
{
    struct last_alive *alive = peering->ps->last_alive;
    int64_t due = alive->written_at == 0 ? clock_now() : alive->written_at + interval_for(peering);

    if (due < alive->due) {
        alive->due = due;
        timer_start(alive->timer, due - clock_now());
    }
}

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct peerstream *ps = arg;
    Stored__LastAlive stored = STORED__LAST_ALIVE__INIT;

    stored.at_ms = clock_wall();
    if (ps->leading)
        batch_put(batch, DB_KEY(LAST_ALIVE_TABLE), &stored);
    return true;
}

static void on_written(void *arg, const struct error *err UNUSED)
{
    struct peerstream *ps = arg;
    const struct peering *peering;

    ps->last_alive->written_at = clock_now();
    ps->last_alive->due = NEVER;
    MAP_FOREACH(&ps->by_name, peering) {
        if (peering_is_linked(peering))
            last_alive_cover(peering);
    }
}

static void on_due(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct peerstream *ps = arg;

    ps->last_alive->due = 0; /* Nothing is due sooner than the write in flight. */
    db_submit(ps->db, (struct scope){ .area = LAST_ALIVE_TABLE }, &ops, ps);
}

int64_t last_alive_date(const struct peerstream *ps)
{
    const struct record *record = db_get(ps->db, LAST_ALIVE_TABLE);

    if (record == NULL)
        return clock_wall();
    return MIN(((const Stored__LastAlive *)record->message)->at_ms, clock_wall());
}

struct last_alive *last_alive_new(struct peerstream *ps)
{
    static const struct table table = {
        .name = LAST_ALIVE_TABLE,
        .type = &stored__last_alive__descriptor,
        .is_expendable = true,
    };
    struct last_alive *alive = NEW(struct last_alive);

    *alive = (struct last_alive){ .timer = timer_new(on_due, ps), .due = NEVER };
    db_add_table(ps->db, &table, ps);
    return alive;
}

void last_alive_free(struct last_alive *alive)
{
    timer_free(alive->timer);
    free(alive);
}
