/* How a call ended. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum grpc_code {
    GRPC_OK,
    GRPC_CANCELLED,
    GRPC_UNKNOWN,
    GRPC_INVALID_ARGUMENT,
    GRPC_DEADLINE_EXCEEDED,
    GRPC_NOT_FOUND,
    GRPC_ALREADY_EXISTS,
    GRPC_PERMISSION_DENIED,
    GRPC_RESOURCE_EXHAUSTED,
    GRPC_FAILED_PRECONDITION,
    GRPC_ABORTED,
    GRPC_OUT_OF_RANGE,
    GRPC_UNIMPLEMENTED,
    GRPC_INTERNAL,
    GRPC_UNAVAILABLE,
    GRPC_DATA_LOSS,
    GRPC_UNAUTHENTICATED,
};

/* Everything in it is borrowed. */
struct grpc_status {
    enum grpc_code code;
    const char *message; /* Printable once received, and then never NULL. */
    /* The first detail of grpc-status-details-bin, if `detail_url` is not NULL. */
    const char *detail_url;
    struct bytes detail;
    bool from_peer; /* The other end said so; otherwise the transport or we did. */
};

/* "PERMISSION_DENIED" */
const char *grpc_code_name(enum grpc_code code);

/* The two vocabularies, translated at the edge. The status borrows the error's text. */
struct grpc_status grpc_status_of(const struct error *err);
void grpc_status_to_error(const struct grpc_status *status, struct error *err);
