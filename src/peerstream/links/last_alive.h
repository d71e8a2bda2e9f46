/* A date that the leader writes now and then while it has links. After a crash or a failover it is
 * the only record of when those links were last alive, and so of how old the imports are. */
#pragma once

#include "peerstream/peering.h"

NEVER_NULL struct last_alive *last_alive_new(struct peerstream *ps);
void last_alive_free(struct last_alive *alive);

/* This peering has a link. */
void last_alive_cover(const struct peering *peering);
/* The last date written, or the present if there was none. */
int64_t last_alive_date(const struct peerstream *ps);
