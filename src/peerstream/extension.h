/* How two of our gateways agree on what they add to Consul's protocol. */
#pragma once

#include "grpc/call.h"
#include "peerstream/peering.h"

enum extension {
    EXTENSION_NONE,
    EXTENSION_BASIC, /* Deltas and resuming. All that a dialer offers. */
    EXTENSION_WITH_TUNNELS,
};

/* What announces it in a request or a response. NULL for none. */
const struct grpc_metadata *extension_metadata(enum extension extension);
/* What this side agrees to, given the headers that the peer has sent on a call. */
enum extension extension_heard(const struct peering *peering, const struct grpc_call *call);

/* Why a stream has no tunnels, or NULL if it has. */
const char *extension_tunnels_lack(enum extension agreed, bool mutual);
