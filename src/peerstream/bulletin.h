/* Links come and go on the leader without a commit. So that blocking queries wake on the other
 * members too, the leader writes a record that names the peerings concerned. */
#pragma once

#include "peerstream/peering.h"

void bulletin_init(struct peerstream *ps);
void bulletin_fini(struct peerstream *ps);

/* This peering's link has changed: tells the watcher here, and soon that of each other member. */
void bulletin_announce(const struct peering *peering);
