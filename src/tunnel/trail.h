/* Noticing a loop that runs through sockets, as when a service's address is another gateway's
 * listener that leads back here. Our connection to the service then returns as the client of a new
 * flow, which takes over its count of hops. */
#pragma once

#include "tunnel/flow.h"

/* Far more than any real path has, since another site may use the same addresses by chance. */
#define MAX_HOPS 16

/* Remembers the far socket of a flow, until the service says anything. */
void trail_leave(struct flow *flow, const struct tcp_end *service, uint32_t hops);
void trail_forget(struct flow *flow);
/* The hops of the flow that has lately made this connection, or 0. */
uint32_t trail_hops(const struct tunnels *tunnels, const struct tcp_end *client,
                    const struct tcp_end *listener);
