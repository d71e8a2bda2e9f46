/* Drives a session over a gRPC call: timers, back-pressure, and a fair share of each loop turn. A
 * peering has at most one stream, which frees itself when it ends. */
#pragma once

#include "grpc/channel.h"
#include "peerstream/extension.h"
#include "peerstream/session.h"

#define STREAM_NEW_SETTINGS "the peering's settings changed; reconnect"

/* For whoever dialled. Neither comes from within a function below. */
struct stream_handler {
    void (*linked)(void *arg); /* The peer has answered. */
    /* `acked` says whether the peer ever acknowledged anything on it. */
    void (*failed)(void *arg, const struct grpc_status *status, bool acked);
};

struct stream {
    struct link link;
    struct session session;
    struct peering *peering;
    struct grpc_call *call; /* NULL once it has closed and only a Terminated is left to store. */
    char *address;
    const struct stream_handler *handler; /* NULL if we accepted it. */
    void *arg;
    enum extension agreed;
    bool mutual;
    bool paused;

    struct timer *timer;
    int64_t timer_at;
    struct stream *prev, *next; /* In the queue, while prev is set. */
};

/* Takes a call whose caller has proved who it is, and replaces any earlier stream. A draft peer's
 * first message is a subscription, which is passed on here. */
void stream_accept(struct peering *peering, struct grpc_call *call, struct bytes subscription);
void stream_dial(struct peering *peering, struct grpc_channel *channel, const char *address,
                 const struct stream_handler *dialer, void *arg);

/* Ends it. With `peering_was_deleted` of calls.h, the peer is sent Terminated first. */
void stream_close(struct stream *stream, const struct grpc_status *status);
/* Ends it in favour of a newer one. Accepts NULL. */
void stream_replace(struct stream *stream);

/* The streams that have work. Heartbeats cannot wait their turn among long jobs, so these have a
 * bounded share of each turn of their own. */
NEVER_NULL struct stream_queue *stream_queue_new(void);
void stream_queue_free(struct stream_queue *queue);
