/* Every record of a db in one run of bytes, whichever store holds them, but for those that say who
 * is a member. It includes private keys and secrets. proto/snapshot.proto has the layout. */
#pragma once

#include "base/map.h"
#include "snapshot.pb-c.h"
#include "store/db.h"

#define MAX_SNAPSHOT (1024 * MIB)

/* With one reference. NULL if it would be too large to restore. */
MUST_USE struct blob *snapshot_take(const struct db *db, const char *datacenter, const char *node,
                                    struct error *err);

/* Zeroed means empty. */
struct snapshot {
    const Snapshot__Header *header;
    struct map records; /* By key: a struct bytes within the data that was read. */
    struct arena arena;
};

/* Checks all of `data`, and borrows it. Needs snapshot_fini() even after a failure. */
MUST_USE bool snapshot_read(struct snapshot *snapshot, struct bytes data, struct error *err);
void snapshot_fini(struct snapshot *snapshot);
