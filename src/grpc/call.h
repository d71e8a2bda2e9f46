/* One gRPC call, as a client or a server, unary or streaming.
 *
 * A call belongs to its user until the user ends it (finish, cancel) or `closed` fires. After
 * either, the pointer is dead and no callback comes. Callbacks come from the loop, never from
 * within a function here, and may use any function here on any call. */
#pragma once

#include "grpc/status.h"

struct grpc_call;
struct tls_chain;

/* A list of these ends with a NULL name. */
struct grpc_metadata {
    const char *name, *value;
};

/* Only `closed` is required. */
struct grpc_handler {
    void (*headers)(void *arg); /* A client got response headers, before any message. */
    void (*message)(void *arg, struct bytes message); /* Borrowed for the callback. */
    void (*half_closed)(void *arg); /* A server has had the client's last message. */
    void (*drained)(void *arg);     /* The backlog fell to zero. */
    /* Comes after every message that arrived whole, unless the call is paused and its connection
     * or stream broke. */
    void (*closed)(void *arg, const struct grpc_status *status);
};

/* A server attaches a handler to each new call. Attaching again hands a call to another user. */
void grpc_call_attach(struct grpc_call *call, const struct grpc_handler *handler, void *arg);

/* Sends a server's response headers now. Otherwise the first message does. */
void grpc_call_send_headers(struct grpc_call *call, const struct grpc_metadata *metadata);

/* Queues one message: a copy of `head`, then `tail`, which is shared by reference and may be NULL.
 * Whatever a turn of the loop queues on a connection leaves in as few writes as can be. */
void grpc_call_send(struct grpc_call *call, struct bytes head, struct blob *tail);
/* Queues any protobuf-c message. */
void grpc_call_send_message(struct grpc_call *call, const void *message);
/* Queues a message ahead of all that have not begun to leave. */
void grpc_call_send_first(struct grpc_call *call, struct bytes message);

/* Bytes queued that flow control or the socket has not taken. The user bounds it. */
size_t grpc_call_backlog(const struct grpc_call *call);
/* The part of the backlog that is not in shared tails. */
size_t grpc_call_copied_backlog(const struct grpc_call *call);

/* While paused, no message is delivered and the sender gets no more window. */
void grpc_call_pause(struct grpc_call *call);
void grpc_call_resume(struct grpc_call *call);

/* A server's call starts as a stranger's: its first message must be small and prompt, and no other
 * is delivered or given window. This admits it and its connection, and sets the limit of a message,
 * past which the call closes with RESOURCE_EXHAUSTED. */
void grpc_call_trust(struct grpc_call *call, size_t max_message);

/* The clock_now() of the last DATA on this call, even within a message, or else of its start. */
int64_t grpc_call_last_data(const struct grpc_call *call);

/* Borrowed. Metadata is the request's for a server and the response's for a client. It and the
 * chain are NULL when absent. To save memory, grpc_call_forget_headers() drops the metadata and
 * shrinks the chain. */
const char *grpc_call_metadata(const struct grpc_call *call, const char *name);
const struct tls_chain *grpc_call_peer_chain(const struct grpc_call *call);
void grpc_call_forget_headers(struct grpc_call *call);
const char *grpc_call_peer_address(const struct grpc_call *call);
/* Whether both ends presented a certificate. */
bool grpc_call_is_mutual(const struct grpc_call *call);

/* A client has sent its last message. The call goes on. */
void grpc_call_close_send(struct grpc_call *call);

/* Ends the call gracefully: what is queued still leaves, then a server's trailers with `status` or
 * a client's end of stream. If that takes more than a short grace, the stream is reset. */
void grpc_call_finish(struct grpc_call *call, const struct grpc_status *status);
/* Ends the call now, dropping what is queued. */
void grpc_call_cancel(struct grpc_call *call);
