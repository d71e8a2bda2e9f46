/* Drives a session over a gRPC call: timers, back-pressure, and a fair share of each loop turn. A
 * peering has at most one stream, which frees itself when it ends. */
#pragma once

#include "grpc/channel.h"
#include "peerstream/extension.h"
#include "peerstream/session.h"

#define STREAM_REPLACED "a newer stream for this peering has replaced this one"

struct stream {
    struct link link;
    struct session session;
    struct peering *peering;
    struct grpc_call *call; /* NULL once it has closed and only a Terminated is left to store. */
    char *address;
    bool linked; /* The peer has answered. */
    enum extension agreed;
    bool mutual;
    bool paused;
    int64_t linked_at;

    struct timer *timer;
    int64_t timer_at;
    struct stream *prev, *next; /* In ps->runnable, while prev is set. */
};

/* Takes a call whose caller has proved who it is, and replaces any earlier stream. A draft peer's
 * first message is a subscription, which is passed on here. */
void stream_accept(struct peering *peering, struct grpc_call *call, struct bytes subscription);
/* Reports to the peering's dialer. */
void stream_dial(struct peering *peering, struct grpc_channel *channel, const char *address);

/* Ends it without telling the dialer. */
void stream_close(struct stream *stream, const struct grpc_status *status);
/* The same, after sending Terminated. */
void stream_terminate(struct stream *stream);
/* Ends it as a failed link, which a dialer redials. */
void stream_fail(struct stream *stream, const struct error *err);

/* For ps->runner: runs some of the streams that have work. */
void streams_run(void *arg);
