/* Whether what is exported has arrived. */
#pragma once

#include "peerstream/peerstream.h"

enum delivery_state {
    DELIVERY_DONE,     /* The peer has ACKed, or has no need to hear. */
    DELIVERY_PENDING,  /* It is connected and has not. */
    DELIVERY_OFFLINE,  /* It has no stream. */
    DELIVERY_REJECTED, /* It NACKed, or the service is held back. */
    DELIVERY_NO_PEER,  /* There is no such live peering. */
};

/* On the leader: has `peer` ACKed `service` as it stood at db index `index`, or later? If it is not
 * exported to that peer, has the peer ACKed its absence? `reason` is filled for REJECTED. */
enum delivery_state peering_delivery(const struct peerstream *ps, const char *peer,
                                     const char *service, uint64_t index, struct error *reason);

/* For `services explain`, which asks only where a tunnel is granted: whether flows can pass, with
 * the reason either way in `finding`. `inbound` flows are the peer's, to what we export. */
typedef bool tunnel_explain_fn(void *arg, const char *peer, const char *service, bool inbound,
                               struct error *finding);
void peerstream_explain_tunnels(struct peerstream *ps, tunnel_explain_fn *explain, void *arg);
