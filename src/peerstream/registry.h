/* The table of peerings. Every change to a stream or a dialer that the operator asks for happens
 * here, in answer to the record, so it works alike after a write, a restart or a failover. */
#pragma once

#include "peerstream/peering.h"

void registry_init(struct peerstream *ps);
void registry_fini(struct peerstream *ps);

/* ps->leading has changed. */
void registry_follow_leadership(struct peerstream *ps);
