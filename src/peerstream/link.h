/* What the stream's state machine sees of its transport. It has no sockets and no clock. */
#pragma once

#include "peerstream/message.h"

/* Counted over all the streams of a peering. */
struct traffic {
    uint64_t bytes_sent, bytes_received, nacks_sent, nacks_received;
    uint64_t acks_received, ack_time_total_ms;
};

struct link {
    const struct link_ops *ops;
    enum dialect dialect;
    bool dialer;
    bool extended; /* Both ends announced the extension. */
    bool tunnels;  /* And tunnels too. Settled before any service is sent. */
    struct traffic *traffic;
};

/* None of these calls back into the state machine. */
struct link_ops {
    void (*send)(struct link *link, struct bytes head, struct blob *tail);
    void (*send_first)(struct link *link, struct bytes message);
    /* Bytes queued, and those of them that are not in shared tails. */
    size_t (*backlog)(const struct link *link);
    size_t (*copied_backlog)(const struct link *link);
    /* Asks for session_run() soon. */
    void (*wake)(struct link *link);
};

static inline void link_send(struct link *link, const Wire__Message *message)
{
    struct buffer encoded = { 0 };

    message_encode(&encoded, link->dialect, message);
    if (message->body_case == WIRE__MESSAGE__BODY_HEARTBEAT ||
        message->body_case == WIRE__MESSAGE__BODY_CONNECTION_REQUEST)
        link->ops->send_first(link, buffer_bytes(&encoded));
    else
        link->ops->send(link, buffer_bytes(&encoded), NULL);
    buffer_fini(&encoded);
}
