/* Making a db hold what a snapshot holds. It needs no tables, so it serves a running gateway and a
 * data folder alike. */
#pragma once

#include <jansson.h>

#include "backup/snapshot.h"

/* Zeroed means empty. */
struct restore {
    struct snapshot snapshot;
    struct map skipped;       /* Peerings, by name, to leave as they are now, with their imports. */
    const char *confirmation; /* From a preview, or NULL. Borrowed. */
};

void restore_fini(struct restore *restore);

/* What it would do, as a new reference: {"TakenAt", "Datacenter", "Node", "Version", "Index",
 * "Records", "Confirmation", "Peerings": [{"Name", "Effect", "Reason"}]}. An effect is "kept",
 * "revived", "removed" or "skipped". The confirmation stands for the list of those revived. */
MUST_USE json_t *restore_preview(const struct restore *restore, const struct db *db,
                                 struct error *err);

/* For the `prepare` of a write whose scope is everything. ERR_CONFLICT if it would revive peerings,
 * and they are not just those that were confirmed. */
MUST_USE bool restore_stage(const struct restore *restore, const struct db *db, struct batch *batch,
                            struct error *err);

/* Differs after each restore, and is empty if there never was one. Borrowed until the next commit.
 */
struct bytes restore_mark(const struct db *db);

struct timer;

/* Before db_open(). Defers the timer, which is borrowed, whenever a restore is applied here, and
 * when the db loads if there ever was one. What a member itself defines is then to be put back. */
void restore_watch(struct db *db, struct timer *restored);
