/* Apply shares the one exports entry with the API, so an owner has grants and not the entry. It
 * adds those that are missing, and removes only those that it added and no other owner wants. The
 * right to a tunnel and its PROXY header are each owned in the same way, apart from their grant. */
#pragma once

#include "catalog/exports.h"
#include "provision/plan.h"

/* Before the db is opened. */
void ownership_add_table(struct provisioner *provisioner);

/* What becomes of a grant that is desired, or that was the owner's. Any of these may be NULL. */
struct grant_fate {
    const struct grant *before, *desired, *after;
};

/* Visits each such grant, and stages what the owner then has. All is in the plan's arena. */
void ownership_decide(struct plan *plan, const Stored__Exports *present,
                      void (*visit)(void *arg, const struct grant_fate *fate), void *arg);
