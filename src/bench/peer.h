/* One peering of a fleet, from the exchange of its secret to its stream. */
#pragma once

#include "bench/fleet.h"

struct peer {
    struct fleet *fleet;
    char *id, *secret;
    bool exchanged; /* The secret is no longer the token's, but the stream's. */
    size_t failures;
    struct timer *redial;

    struct grpc_channel *channel;
    struct grpc_unary *exchange;
    struct grpc_call *stream;
    bool answered;
    uint32_t nonce;
    uint32_t *versions; /* Of each service, as last verified on this stream. */
    size_t missing;     /* Services that are not at their present version. */
    int64_t last_heartbeat_us;
};

/* The strings are copied. */
void peer_init(struct peer *peer, struct fleet *fleet, const char *id, const char *secret);
void peer_fini(struct peer *peer); /* Accepts a zeroed one. */

void peer_dial(struct peer *peer);
void peer_hang_up(struct peer *peer);
/* Call it just before the service gets its next version. */
void peer_expect_change(struct peer *peer, size_t service);
/* Sends a Response, if there is a stream. */
void peer_respond(struct peer *peer, struct blob *tail);
/* A heartbeat that is more than half an interval late counts as missed. */
size_t peer_missed_heartbeats(const struct peer *peer, int64_t now_us);
