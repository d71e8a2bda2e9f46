/* The parts of a gateway, and the order in which they are made and taken apart. */
#pragma once

#include "api/api.h"
#include "gateway/gateway.h"

/* Zeroed means that none is made. */
struct parts {
    struct api api;
    struct grpc_server *peering_port;
};

/* `access` is borrowed. After a failure, stop and free what was made as usual. */
MUST_USE bool parts_create(struct parts *parts, const struct gateway_options *options,
                           const struct access *access, struct error *err);
/* Ends all that waits, while every part is still there to hear of it. */
void parts_stop(struct parts *parts);
void parts_free(struct parts *parts);
