/* One TCP connection's bytes, between the side that it came from and the side that it goes to.
 * Either side is a socket or a stream, so a client's gateway, a service's and a hub are one case.
 *
 * A flow that has ended is freed later, from the loop, so any callback may end any flow. */
#pragma once

#include "h2/connection.h"
#include "tunnel/byte_queue.h"
#include "tunnel/core.h"

struct trunk;

enum side_kind {
    SIDE_NONE, /* The far side, between attempts. */
    SIDE_SOCKET,
    SIDE_STREAM,
};

struct side {
    struct flow *flow;
    enum side_kind kind;
    struct h2_stream stream;
    struct event event;
    struct byte_queue inbox; /* What came from this side and waits for the other. */
    struct window window;    /* For the same. */
    uint64_t bytes_read;     /* From a socket. */
    bool got_end, sent_end;
    bool readable, writable; /* A socket is, until it says otherwise. */
    bool was_reset;          /* A socket's last words are being passed on. */
};

struct flow {
    struct tunnels *tunnels;
    struct flow *prev, *next;
    struct side near, far;
    struct opening *opening; /* Until the far side has taken it. */
    size_t sent_early;       /* Of the near inbox, which keeps it in case of another attempt. */
    struct timer *last_words;
    struct trail *trail;
    /* With the peer that it came from, and the one whose service it is. Either may be NULL. */
    struct account *inbound, *outbound;
    bool has_ended, was_clean;
};

/* Its near side is still to be attached. `share` pays for what that side sends. */
NEVER_NULL struct flow *flow_new(struct tunnels *tunnels, struct budget_share *share);
void side_attach_socket(struct side *side, int fd);
void side_attach_stream(struct side *side, struct trunk *trunk);
/* Has a far stream that is yet to be answered send what the client has said so far. */
void flow_send_early(struct flow *flow);
/* Drops such a stream, so that another attempt can be made. */
void flow_detach_far(struct flow *flow);
/* The far side has taken it. */
void flow_begin(struct flow *flow);

/* Counts why, tells the streams, and resets both sides. */
void flow_fail(struct flow *flow, const struct flow_failure *why);
/* Frees one ended flow of the tunnels, and returns whether there are more. */
bool flows_reap(void *arg);

/* For the protocol of a data connection. */
void side_on_data(struct h2_stream *stream, struct bytes data);
void side_on_input_ended(struct h2_stream *stream);
size_t side_pull(struct h2_stream *stream, uint8_t *out, size_t room, enum h2_next *next);
void side_on_closed(struct h2_stream *stream, uint32_t code);

static inline struct side *side_of(const struct h2_stream *stream)
{
    return CONTAINER_OF(stream, struct side, stream);
}

static inline int side_socket(const struct side *side)
{
    return side->event.ev_fd;
}
