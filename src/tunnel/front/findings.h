/* Why a service cannot be reached, for people. Nothing here sends anything. */
#pragma once

#include "tunnel/front/listener.h"

struct tally;
struct tunnels;

/* Whether any of its peers would be tried for a client that came now. */
MUST_USE bool listener_can_serve(struct tunnels *tunnels, const Stored__Listener *listener,
                                 struct error *err);

/* Tells in `finding` of the last flow with this peer that failed within a minute, or that none did.
 * Returns that flow's tally, unless a later flow has succeeded; or NULL. `service` may be NULL for
 * any, in either direction. */
const struct tally *find_recent_failure(const struct tunnels *tunnels, const char *peer,
                                        const char *service, bool inbound, struct error *finding);
