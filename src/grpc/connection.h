/* The insides of connections and calls. For src/grpc only.
 *
 * nghttp2's callbacks (http2.h) and users (call.c) only change state, and wake the connection. It
 * is then served from the loop (connection.c): users hear what has happened (delivery.c), output
 * leaves, and what is over is freed. Nothing else frees, so no callback can pull an object from
 * under its caller, and nghttp2 is never entered twice. */
#pragma once

#include "base/clock.h"
#include "grpc/call.h"
#include "grpc/fields.h"
#include "grpc/framer.h"
#include "grpc/transport.h"

#define STRANGER_MAX_MESSAGE (4 * KIB)
#define STRANGER_TIMEOUT (10 * SECOND)

struct connection;

/* How a connection tells the server or channel that it is embedded in. */
struct connection_owner {
    bool is_server;
    void (*opened)(struct connection *connection);
    void (*broke)(struct connection *connection); /* Its calls have been told; see `cause`. */
    void (*ended)(struct connection *connection); /* Free it. */
    /* Only a server's: a new call, and a change of whether any call is trusted. */
    void (*request)(struct connection *connection, struct grpc_call *call);
    void (*trust_changed)(struct connection *connection);
};

struct connection {
    const struct connection_owner *owner;
    struct transport transport;
    struct nghttp2_session *session; /* A server's is NULL until the handshake is over. */
    struct tls_chain *peer_chain;
    char *peer_address;
    char *cause; /* Why it broke, or NULL. */

    struct grpc_call *calls;
    struct grpc_call *due; /* Those with something to tell their users. */
    struct timer *service;
    uint64_t bytes_received;
    unsigned trusted_calls;
    unsigned stranger_frames; /* Received since any call was last trusted. */

    bool held;    /* Its owner still needs it, even if broken. */
    bool closing; /* It takes no new calls, and ends after the last. */
    bool awake;   /* It is being served, or will be in this turn. */
    bool was_trusted, was_flooded, is_mutual, got_settings, told_broke;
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
    struct connection *connection;
    struct grpc_call *prev, *next, *due_prev, *due_next;
    const struct grpc_handler *handler;
    void *arg;
    int32_t stream_id; /* 0 once the stream is gone. */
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

static inline bool call_is_served(const struct grpc_call *call)
{
    return call->connection->owner->is_server;
}

/* connection.c */

void connection_init(struct connection *connection, const struct connection_owner *owner,
                     const char *peer_address);
/* Takes the socket and the session, which is NULL for plaintext. */
void connection_start(struct connection *connection, int fd, SSL *tls);
void connection_wake(struct connection *connection);
/* The first cause counts. Safe anywhere: the socket is closed when the connection is next served.
 */
void connection_break(struct connection *connection, const char *cause);
/* Writes what the socket takes, closes every call, and ends. Not from within a gRPC callback. */
void connection_end_now(struct connection *connection, const char *cause);

/* call.c */

NEVER_NULL struct grpc_call *call_new(struct connection *connection);
void call_free(struct grpc_call *call);
void call_set_timeout(struct grpc_call *call, int64_t timeout_ms);
/* Ends a call for a reason of our own, and tells both the other end and the user. */
void call_fail(struct grpc_call *call, enum grpc_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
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
