/* A client's call with one request and one reply. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "grpc/channel.h"

struct grpc_unary;

/* `reply` is the unpacked message, borrowed for the callback; NULL unless the status is OK. */
typedef void grpc_unary_fn(void *arg, const struct grpc_status *status, const void *reply);

struct grpc_unary_request {
    const char *path;
    const struct grpc_metadata *metadata;
    int64_t timeout_ms;
    const void *message;
    const ProtobufCMessageDescriptor *reply_type;
};

/* The result is valid until `done` is called, once and from the loop, or it is cancelled. */
NEVER_NULL struct grpc_unary *grpc_unary_start(struct grpc_channel *channel,
                                               const struct grpc_unary_request *request,
                                               grpc_unary_fn *done, void *arg);
void grpc_unary_cancel(struct grpc_unary *unary); /* Accepts NULL. */
