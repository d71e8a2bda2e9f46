/* The table of peerings. Every change to a stream or a dialer that the operator asks for happens
 * here, in answer to the record, so it works alike after a write, a restart or a failover. */
#pragma once

#include "peerstream/peering.h"

NEVER_NULL struct registry *registry_new(struct peerstream *ps);
void registry_free(struct registry *registry);

/* ps->leading has changed, so every peering starts afresh. With many that takes several turns. */
void registry_follow_leadership(struct peerstream *ps);
/* These do at once what that, or a restore, has left to do: for one peering, or for all. */
void registry_catch_up(struct peering *peering);
void registry_finish_restarts(struct peerstream *ps);
