/* Carries what a link has taught us into the peering's record and the catalog: that it has
 * streamed, the address that worked, since when it is down, and what a draft peer may hold. */
#pragma once

#include "peerstream/peering.h"

/* Call it whenever the link or the record has changed. It writes only what differs. */
void upkeep_review(struct peering *peering);

/* Removes the tombstones that have had their 30 days. */
void upkeep_expire_tombstones(struct peerstream *ps);
/* Removes a tombstone whose peer has been told. */
void upkeep_drop_tombstone(const struct peering *tombstone);
