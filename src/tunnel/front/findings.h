/* Why a service cannot be reached, for people. Nothing here sends anything. */
#pragma once

#include "tunnel/front/listener.h"

struct catalog;
struct tunnels;

/* Whether this peer, or any of the listener's, would be tried for a client that came now. */
MUST_USE bool peer_can_serve(struct tunnels *tunnels, const struct catalog *catalog,
                             const Stored__Listener *listener, const char *peer, struct error *err);
MUST_USE bool listener_can_serve(struct tunnels *tunnels, const struct catalog *catalog,
                                 const Stored__Listener *listener, struct error *err);

/* Whether no flow with this peer has failed within the last minute, in words either way. `service`
 * may be NULL for any, in either direction. */
MUST_USE bool check_recent_flows(const struct tunnels *tunnels, const char *peer,
                                 const char *service, bool inbound, struct error *finding);
