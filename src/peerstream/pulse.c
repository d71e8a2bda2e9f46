#include "peerstream/pulse.h"

#include "base/clock.h"
#include "base/loop.h"

#define PULSE_TABLE "peering-pulse"
#define SHORTEST_INTERVAL 250
#define LONGEST_INTERVAL MINUTE

/* Often enough that imports go stale at most a quarter early. */
static int64_t interval_for(const struct peering *peering)
{
    int64_t stale_after = peering->stored->settings->stale_after_ms;

    if (stale_after == 0)
        return LONGEST_INTERVAL;
    return MIN(MAX(stale_after / 4, SHORTEST_INTERVAL), LONGEST_INTERVAL);
}

void pulse_cover(const struct peering *peering)
{
    struct pulse *pulse = &peering->ps->pulse;
    int64_t due = pulse->last == 0 ? clock_now() : pulse->last + interval_for(peering);

    if (due < pulse->due) {
        pulse->due = due;
        timer_start(pulse->timer, due - clock_now());
    }
}

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct peerstream *ps = arg;
    Stored__Pulse pulse = STORED__PULSE__INIT;

    pulse.at_ms = clock_wall();
    if (ps->leading)
        batch_put(batch, DB_KEY(PULSE_TABLE), &pulse);
    return true;
}

static void on_written(void *arg, const struct error *err UNUSED)
{
    struct peerstream *ps = arg;
    const struct peering *peering;

    ps->pulse.last = clock_now();
    ps->pulse.due = NEVER;
    MAP_FOREACH(&ps->by_name, peering) {
        if (peering_is_linked(peering))
            pulse_cover(peering);
    }
}

static void beat(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct peerstream *ps = arg;

    ps->pulse.due = 0; /* Nothing is due sooner than the write in flight. */
    db_submit(ps->db, (struct scope){ .area = PULSE_TABLE }, &ops, ps);
}

int64_t pulse_last(const struct peerstream *ps)
{
    const struct record *record = db_get(ps->db, PULSE_TABLE);

    if (record == NULL)
        return clock_wall();
    return MIN(((const Stored__Pulse *)record->message)->at_ms, clock_wall());
}

void pulse_init(struct peerstream *ps)
{
    static const struct table table = { .name = PULSE_TABLE, .type = &stored__pulse__descriptor };

    ps->pulse = (struct pulse){ .timer = timer_new(beat, ps), .due = NEVER };
    db_add_table(ps->db, &table, ps);
}

void pulse_fini(struct peerstream *ps)
{
    timer_free(ps->pulse.timer);
}
