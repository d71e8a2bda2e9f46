/* Links come and go on the leader without a commit. So that blocking queries wake on the other
 * members too, the leader writes a record that names the peerings concerned. */
#pragma once

#include "peerstream/peering.h"

NEVER_NULL struct follower_notices *follower_notices_new(struct peerstream *ps);
void follower_notices_free(struct follower_notices *notices);

/* The other members' watchers will soon hear of this peering, or for NULL of all. */
void follower_notices_add(struct peerstream *ps, const char *name);
