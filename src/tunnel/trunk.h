/* A data connection. It carries the flows of one end only, which is the HTTP/2 client whoever
 * dialled. It frees itself once it has broken or retired, and its flows have gone. */
#pragma once

#include "h2/connection.h"
#include "tunnel/partner.h"

struct trunk {
    struct h2_connection h2;
    struct tunnels *tunnels;
    struct partner *partner; /* NULL for a stranger. */
    struct trunk *prev, *next;
    struct greeting *greeting; /* Until it is ready. */
    struct timer *timer;
    bool serves; /* The flows are the other end's. */
    bool is_retired;
    enum flow_cause end_cause;

    /* What it was let in on. */
    uint64_t admission;
    char *member_id;

    int64_t round_trip_us;
    int64_t ping_sent_us; /* Zero unless one is unanswered. */
    int64_t heard_at, used_at;
    uint64_t heard_bytes;
    bool ping_is_last; /* It was sent after the last flow. */

    /* HTTP/2 sends one block of headers at a time. */
    struct fields headers;
    size_t header_bytes;
    int32_t headers_of;
    unsigned flows_accepted;
};

/* It starts as a stranger, with no socket. */
NEVER_NULL struct trunk *trunk_new(struct tunnels *tunnels, const char *address);
void trunk_assign(struct trunk *trunk, struct partner *partner);
/* The greeting is over: starts HTTP/2. */
void trunk_start(struct trunk *trunk);

/* False also while it is suspiciously silent. */
bool trunk_takes_flows(const struct trunk *trunk);
/* A flow of ours is about to use it. */
void trunk_note_use(struct trunk *trunk);
void trunk_note_stream_gone(struct trunk *trunk);
/* Why one of its streams has closed early. False if that is only a socket's reset, passed on. */
bool trunk_explain_close(const struct trunk *trunk, uint32_t code, struct flow_failure *why);

/* It takes no new flows, and closes once the last has ended and all of it has arrived. */
void trunk_retire(struct trunk *trunk);
/* Ends it, and its flows with that cause. */
void trunk_cut(struct trunk *trunk, enum flow_cause cause, const char *text);

static inline struct trunk *trunk_of(const struct h2_connection *connection)
{
    return CONTAINER_OF(connection, struct trunk, h2);
}
