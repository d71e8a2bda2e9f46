/* One round through a peer's addresses. It races them, a quarter of a second apart, and hands over
 * one verified connection at a time until its user is content or none is left. */
#pragma once

#include "peerstream/dial/route.h"

struct connector;

/* What lasts from one round to the next. Zeroed means nothing. */
struct dial_memory {
    char *bad_hint; /* The user frees it in the end. */
    int64_t bad_until;
    unsigned impatient_rounds;
};

/* Both come from the loop, and may free the connector. */
struct connector_handler {
    /* The user starts a call on the channel, which is borrowed, and then either frees the connector
     * or calls connector_next(). The address lasts as long as the connector. */
    void (*connected)(void *arg, struct grpc_channel *channel, const char *address);
    /* `err` has the cause for each address. */
    void (*exhausted)(void *arg, const struct error *err, bool redirected);
};

/* The route and the memory are borrowed. */
NEVER_NULL struct connector *connector_new(const struct dial_route *route,
                                           struct dial_memory *memory,
                                           const struct connector_handler *handler, void *arg);
void connector_free(struct connector *connector); /* Accepts NULL. */

/* The call on the last connection ended this way. */
void connector_next(struct connector *connector, const struct grpc_status *status);
/* Tries the leader's address first. A round follows one hint at most. Accepts NULL. */
void connector_hint(struct connector *connector, const char *address);
