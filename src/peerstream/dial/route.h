/* Where and how a dialing peering connects. */
#pragma once

#include "base/arena.h"
#include "grpc/channel.h"
#include "peerstream/peering.h"

struct dial_route {
    char **addresses;
    size_t count;
    bool manual; /* The operator chose the addresses, so no hint is followed. */
    bool require_mtls;
    struct grpc_channel_options channel; /* All but the address. */
    struct arena arena;
};

/* What the peer is verified by, for the caller to unref. */
MUST_USE struct tls_roots *route_roots(const Stored__Peering *stored, struct error *err);

/* Copies what it needs. Call route_fini() even on failure. */
MUST_USE bool route_init(struct dial_route *route, const struct peerstream *ps,
                         const Stored__Peering *stored, struct error *err);
void route_fini(struct dial_route *route);
/* Whether a channel that is ready may be given a secret. */
MUST_USE bool route_accepts(const struct dial_route *route, const struct grpc_channel *channel,
                            struct error *err);
