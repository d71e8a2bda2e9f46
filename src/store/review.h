/* The one place where every write is looked at, on the member that prepared it: after its `prepare`
 * and before it is committed or forwarded. The write's actor is the present one throughout. */
#pragma once

#include "store/db.h"

struct reviewed_change {
    const struct table *table; /* NULL if nobody added it. */
    const char *key;
    /* One may be NULL. For a limited actor, both may have the same value. */
    const struct record *old, *now;
};

/* False refuses the write. What these add to the batch is not reviewed in turn. */
struct db_reviewer {
    bool (*begin)(void *arg, struct batch *batch, struct error *err);
    /* What it appends to `remarks` is given to `committed`. */
    bool (*change)(void *arg, struct batch *batch, const struct reviewed_change *change,
                   struct buffer *remarks, struct error *err);
    void (*committed)(void *arg, const char *remarks);
};

void db_set_reviewer(struct db *db, const struct db_reviewer *reviewer, void *arg);

/* The batch's changes need no review, though `begin` is still called: it tells of itself in the
 * audit trail, or was reviewed where it was prepared. It has no effect for a limited actor. */
void batch_vouch(struct batch *batch);
