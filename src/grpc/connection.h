/* The insides of connections and calls. For src/grpc only.
 *
 * HTTP/2's callbacks (connection.c) and users (call.c) only change state, and mark the call due.
 * Users then hear what has happened from the loop (delivery.c), where what is over is freed.
 * Nothing else frees, so no callback can pull an object from under its caller. */
#pragma once

#include "base/clock.h"
#include "grpc/call.h"
#include "grpc/fields.h"
#include "grpc/framer.h"
#include "h2/connection.h"

#define STRANGER_MAX_MESSAGE (4 * KIB)
#define STRANGER_TIMEOUT (10 * SECOND)

struct grpc_connection;

/* How a connection tells the server or channel that it is embedded in. */
struct grpc_owner {
    bool is_server;
    void (*opened)(struct grpc_connection *connection);
    void (*broke)(struct grpc_connection *connection); /* Its calls have been told. */
    void (*ended)(struct grpc_connection *connection); /* Free it. */
    /* Only a server's: a new call, and a change of whether any call is trusted. */
    void (*request)(struct grpc_connection *connection, struct grpc_call *call);
    void (*trust_changed)(struct grpc_connection *connection);
};

struct grpc_connection {
    struct h2_connection h2;
    const struct grpc_owner *owner;
    struct grpc_call *due; /* Those with something to tell their users. */
    unsigned trusted_calls;
    unsigned stranger_frames; /* Received since any call was last trusted. */
    bool was_trusted;
};

/* A stranger's call moves from the first to the second when its first message is delivered. */
enum call_standing {
    CALL_STRANGER,
    CALL_JUDGED,
    CALL_TRUSTED,
};

/* How a call ended, until its user hears. */
struct outcome {
    struct grpc_status status;
    struct arena arena;
    bool is_orderly; /* A server's trailers, which wait behind messages even while paused. */
};

struct grpc_call {
    struct h2_stream stream;
    struct grpc_connection *connection;
    struct grpc_call *due_prev, *due_next;
    const struct grpc_handler *handler;
    void *arg;
    enum call_standing standing;
    struct timer *timer; /* For the limit on a first message, then the deadline, then the grace. */
    int64_t deadline, last_data;

    struct fields headers;
    struct fields trailers; /* Received by a client; yet to be sent by a server. */
    size_t header_bytes;
    struct framer inbox;
    size_t max_message;
    size_t uncredited; /* Bytes received for which the sender has had no new window. */
    struct outbox outbox;
    struct outcome *outcome;

    bool is_due, paused;
    bool released; /* Its user has ended it, or been told that it closed. */
    bool got_headers, told_headers, got_end, told_end;
    bool sent_headers, sending_ended, owes_drained;
};

static inline struct grpc_call *call_of(const struct h2_stream *stream)
{
    return CONTAINER_OF(stream, struct grpc_call, stream);
}

static inline bool call_is_served(const struct grpc_call *call)
{
    return call->connection->owner->is_server;
}

/* connection.c */

void connection_init(struct grpc_connection *connection, const struct grpc_owner *owner,
                     const char *peer_address);
void connection_start_http2(struct grpc_connection *connection);
/* Gives a call, and its connection, the room that strangers do not get. */
void connection_widen(struct grpc_call *call);
/* Writes what the socket takes, closes every call, and ends. Not from within a gRPC callback. */
void connection_end_now(struct grpc_connection *connection, const char *cause);

/* call.c */

NEVER_NULL struct grpc_call *call_new(struct grpc_connection *connection);
void call_free(struct grpc_call *call);
void call_set_timeout(struct grpc_call *call, int64_t timeout_ms);
/* Ends a call for a reason of our own, and tells both the other end and the user. */
void call_fail(struct grpc_call *call, enum grpc_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Resets its stream, if that is still open. */
void call_reset(struct grpc_call *call, uint32_t code);
void call_release(struct grpc_call *call);
/* Restarts the timer after a change of standing or deadline. */
void call_watch_time(struct grpc_call *call);
/* Answers a request that is not gRPC, and releases the call. */
void call_refuse(struct grpc_call *call, const char *http_status, const char *message);

/* delivery.c */

void call_mark_due(struct grpc_call *call);
/* The first outcome counts. The status is copied; NULL means the one in the trailers. */
void call_conclude(struct grpc_call *call, const struct grpc_status *status);
/* Tells the user what is due, and frees the call if it is over. */
void call_deliver(struct grpc_call *call);
