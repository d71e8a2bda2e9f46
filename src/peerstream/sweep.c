#include "peerstream/sweep.h"

#include "base/slices.h"
#include "peerstream/core.h"

#define VISITS_AT_ONCE 64

struct peering_sweep {
    struct peerstream *ps;
    void (*visit)(struct peering *peering);
    struct sliced_work *work;
    bool wanted; /* Another pass is. */
    struct map_walk walk;
};

static bool step(void *arg)
{
    struct peering_sweep *sweep = arg;
    struct peering *peering = map_walk_next(&sweep->walk);

    if (peering != NULL) {
        sweep->visit(peering);
        return true;
    }
    if (!sweep->wanted)
        return false;
    sweep->wanted = false;
    map_walk_start(&sweep->walk, &sweep->ps->by_id);
    return true;
}

void sweep_start(struct peering_sweep *sweep)
{
    sweep->wanted = true;
    for (int visits = 0; step(sweep); visits++) {
        if (visits == VISITS_AT_ONCE) {
            sliced_work_wake(sweep->work);
            return;
        }
    }
}

void sweep_finish(struct peering_sweep *sweep)
{
    while (step(sweep))
        continue;
}

struct peering_sweep *sweep_new(struct peerstream *ps, const char *name,
                                void (*visit)(struct peering *peering))
{
    struct peering_sweep *sweep = NEW(struct peering_sweep);

    sweep->ps = ps;
    sweep->visit = visit;
    sweep->work = sliced_work_new(name, step, sweep);
    return sweep;
}

void sweep_free(struct peering_sweep *sweep)
{
    sliced_work_free(sweep->work);
    map_walk_stop(&sweep->walk);
    free(sweep);
}
