#include "store/db.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/id.h"

struct barrier {
    void (*done)(void *arg, const struct error *err);
    void *arg;
};

static bool prepare_barrier(void *arg UNUSED, struct batch *batch UNUSED, struct error *err UNUSED)
{
    return true;
}

static void barrier_done(void *arg, const struct error *err)
{
    struct barrier *barrier = arg;

    barrier->done(barrier->arg, err);
    free(barrier);
}

/* An empty write ends only when the leader has confirmed its lead and we have reached its index. */
void db_barrier(struct db *db, void (*done)(void *arg, const struct error *err), void *arg)
{
    static const struct write_ops ops = { prepare_barrier, barrier_done };
    struct barrier *barrier = NEW(struct barrier);
    char item[24];

    *barrier = (struct barrier){ done, arg };
    snprintf(item, sizeof(item), "%" PRIx64, random_below(UINT64_MAX));
    db_submit(db, (struct scope){ "barrier", item }, &ops, barrier);
}
