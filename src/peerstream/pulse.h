/* A date that the leader writes now and then while it has links. After a crash or a failover it is
 * the only record of when those links were last alive, and so of how old the imports are. */
#pragma once

#include "peerstream/peering.h"

void pulse_init(struct peerstream *ps);
void pulse_fini(struct peerstream *ps);

/* This peering has a link. */
void pulse_cover(const struct peering *peering);
/* The date of the last one, or the present if there was none. */
int64_t pulse_last(const struct peerstream *ps);
