/* The sources that a large commit has begun to change, and not finished. A listing of one of them
 * waits, so that it shows no half of an import or of a restore. One commit is waited for no longer
 * than LONGEST_UNSETTLED, after which readers get each state as it comes. */
#pragma once

#include "base/clock.h"
#include "store/db.h"

#define LONGEST_UNSETTLED (3 * SECOND)

struct unsettled;

/* `settled` is called from the loop when there are none any more. */
NEVER_NULL struct unsettled *unsettled_new(const struct db *db, void (*settled)(void *arg),
                                           void *arg);
void unsettled_free(struct unsettled *unsettled);

/* For each change that the catalog tells of. `peer` is NULL for our own. */
void unsettled_note_change(struct unsettled *unsettled, const char *peer);
bool unsettled_touches(const struct unsettled *unsettled, const char *view);
