/* Turns each kind of resource into record actions. Only what differs is written. A large service
 * takes several rounds of its write: call the same function in each, with the same staging. */
#pragma once

#include "catalog/imports.h"
#include "peerstream/peering.h"

/* By how much a write changes what is imported from a peer. */
struct growth {
    int64_t instances, bytes;
};

struct staging {
    const struct peering *peering;
    const struct catalog *catalog;
    const struct peerstream_options *options;
    struct batch *batch;
    bool extended, tunnels;
    struct growth in_flight;           /* Of the peer's other writes in this commit. */
    struct growth growth;              /* A result. */
    struct staging_progress *progress; /* From one round to the next. */
};

/* For a write that ends before its last round. */
void staging_fini(struct staging *staging);

/* An ExportedService; an empty one removes the service. */
MUST_USE bool stage_service(struct staging *staging, const char *name, struct bytes value,
                            struct error *err);
/* A ServiceChange. ERR_CONFLICT if it was made for another version than we hold. */
MUST_USE bool stage_change(struct staging *staging, const char *name, struct bytes value,
                           struct error *err);
MUST_USE bool stage_list(struct staging *staging, struct bytes value, struct error *err);
MUST_USE bool stage_roots(struct staging *staging, struct bytes value, struct error *err);
MUST_USE bool stage_addresses(struct staging *staging, struct bytes value, struct error *err);
