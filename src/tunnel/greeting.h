/* Making a data connection: TLS, then one message each way, by which the end that accepts judges
 * the other before it makes an HTTP/2 session. */
#pragma once

#include "tunnel/trunk.h"

/* Dials the peer, or for the members the leader. Fails only if there is nowhere to dial. Unless it
 * `serves`, partner_on_trunk() hears the outcome. `redials` have gone before. */
MUST_USE bool greeting_dial(struct partner *partner, bool serves, unsigned redials,
                            struct error *err);
/* A grpc_divert_fn, for the tunnels. */
void greeting_accept(void *arg, struct h2_connection *from);

/* For trunk.c. */
void greeting_on_opened(struct h2_connection *h2);
void greeting_on_data(struct h2_connection *h2, struct bytes data);
void greeting_failed(struct trunk *trunk);
void greeting_free(struct greeting *greeting); /* Accepts NULL. */
