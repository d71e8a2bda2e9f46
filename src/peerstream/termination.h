/* The end of a peering, whichever side deletes it. */
#pragma once

#include "peerstream/peering.h"

/* The peer has sent Terminated on the present stream. The imports go and the record stays. The
 * stream is closed only once that is durable, since closing it tells the peer to stop trying. */
void termination_store(struct peering *peering);

/* We delete it. A tombstone stays, to tell a peer that is away. */
void termination_stage_delete(struct batch *batch, const struct peering *peering);
