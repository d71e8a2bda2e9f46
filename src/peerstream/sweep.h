/* Visits every peering, tombstones too, in slices of the loop. */
#pragma once

#include "peerstream/peering.h"

/* `name` is a literal, as for sliced_work_new(). */
NEVER_NULL struct peering_sweep *sweep_new(struct peerstream *ps, const char *name,
                                           void (*visit)(struct peering *peering));
void sweep_free(struct peering_sweep *sweep);

/* Will visit each peering that exists now and still does at its turn; the first few at once. If a
 * pass is under way, that ends first, so that being started often starves none. */
void sweep_start(struct peering_sweep *sweep);
/* Visits all that are left, at once. */
void sweep_finish(struct peering_sweep *sweep);
