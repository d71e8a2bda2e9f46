/* The end of a peering, whichever side deletes it. */
#pragma once

#include "peerstream/peering.h"

/* The peer has sent Terminated on the present stream. The imports go and the record stays. The
 * stream is closed only once that is durable, since closing it tells the peer to stop trying. If
 * it cannot be stored, `failed` is called while that stream is still there, and must end it. */
void termination_store(struct peering *peering, const char *address,
                       void (*failed)(struct peering *peering, const struct error *err));

/* We delete it. A tombstone stays, to tell a peer that is away. */
void termination_stage_delete(struct batch *batch, const struct peering *peering);
/* Removes a tombstone whose peer has been told. */
void termination_drop_tombstone(const struct peering *tombstone);
/* Removes those that have had their 30 days. */
void termination_expire_tombstones(struct peerstream *ps);
