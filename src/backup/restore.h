/* Making a db hold what a snapshot holds. It needs no tables, so it serves a running gateway and a
 * data folder alike. */
#pragma once

#include <jansson.h>

#include "backup/snapshot.h"

/* All of it is borrowed until the restore is freed. */
struct restore_options {
    struct bytes snapshot;
    const char *datacenter;   /* That it must be of, or NULL for any. */
    const char *confirmation; /* From a preview, or NULL. */
    bool is_dry_run;
};

struct restore;

NEVER_NULL struct restore *restore_new(struct db *db, const struct restore_options *options);
/* Leaves a thing as it is now, with what belongs to it. `noun` is a rule's, such as "peering". */
void restore_skip(struct restore *restore, const char *noun, const char *name);
/* `done` is as a write's. It gets ERR_CONFLICT if anything would be revived, and that is not just
 * what was confirmed. */
void restore_submit(struct restore *restore, void (*done)(void *arg, const struct error *err),
                    void *arg);
void restore_free(struct restore *restore);

/* After success, what it did or would do, as a new reference: {"TakenAt", "Datacenter", "Node",
 * "Version", "Index", "Records", "Confirmation"}, and under each rule's heading, such as
 * "Peerings", [{"Name", "Effect", "Reason"}]. An effect is "kept", "revived", "removed" or
 * "skipped". The confirmation stands for all that is revived. */
NEVER_NULL json_t *restore_report(const struct restore *restore);

/* Differs after each restore, and is empty if there never was one. Borrowed until the next commit.
 */
struct bytes restore_mark(const struct db *db);

struct timer;

/* Before db_open(). Defers the timer, which is borrowed, whenever a restore is applied here, and
 * when the db loads if there ever was one. What a member itself defines is then to be put back. */
void restore_watch(struct db *db, struct timer *restored);
