#include "tunnel/trunk.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/turns.h"
#include "tunnel/flow.h"
#include "tunnel/greeting.h"
#include "tunnel/opening.h"
#include "tunnel/wire.h"

#define PING_INTERVAL (5 * SECOND)
#define SILENCE_LIMIT (15 * SECOND)
#define SUSPECT_AFTER (2 * SECOND)
#define IDLE_HEARTBEATS 8
#define SERVER_IDLE_LIMIT                                                                          \
    (10 * MINUTE)                      /* The client closes first: it knows that no flow comes.    \
                                        */
#define MAX_TRUNKS 16                  /* With one peer. */
#define CONNECTION_WINDOW (1024 * MIB) /* The streams' windows are what bounds memory. */
#define MAX_QUEUED_FRAMES 65536        /* And one for each flow that may be open. */
#define NEW_FLOWS_PER_TURN 32

static const char *name_of(const struct trunk *trunk)
{
    return trunk->partner->name ? trunk->partner->name : "another member";
}

/* Being alive. */

static void ping(struct trunk *trunk)
{
    if (trunk->ping_sent_us != 0)
        return;
    trunk->ping_sent_us = clock_now_us();
    trunk->ping_is_last = trunk->is_retired && trunk->h2.streams == NULL;
    h2_ping(&trunk->h2);
}

/* How long it has owed us an answer, and sent nothing at all. */
static int64_t silence(const struct trunk *trunk)
{
    if (trunk->ping_sent_us == 0)
        return 0;
    return clock_now() - MAX(trunk->heard_at, trunk->ping_sent_us / 1000);
}

/* Closing sooner could lose the end of a flow, since a socket that is sent more resets. */
static void ping_if_spent(struct trunk *trunk)
{
    if (trunk->is_retired && trunk->h2.streams == NULL)
        ping(trunk);
}

static void on_pong(struct h2_connection *h2)
{
    struct trunk *trunk = trunk_of(h2);

    if (trunk->ping_sent_us == 0)
        return;
    trunk->round_trip_us = clock_now_us() - trunk->ping_sent_us;
    trunk->ping_sent_us = 0;
    if (trunk->ping_is_last)
        h2->closing = true;
    else
        ping_if_spent(trunk);
}

/* Each refusal that is not read stays in memory, on any of the peer's connections. */
static bool leaves_too_much_unread(const struct trunk *trunk)
{
    const struct trunk *each;
    size_t queued = 0;

    DL_FOREACH(trunk->partner->trunks, each)
        queued += h2_queued_frames(&each->h2);
    return queued > MAX_QUEUED_FRAMES + trunk->tunnels->options.max_flows;
}

static void on_input(struct h2_connection *h2)
{
    struct trunk *trunk = trunk_of(h2);

    turn_note_work("flows");
    if (trunk->heard_bytes == h2->bytes_received)
        return;
    trunk->heard_at = clock_now();
    trunk->heard_bytes = h2->bytes_received;
    if (leaves_too_much_unread(trunk))
        h2_break_for_flood(h2);
}

static void on_tick(void *arg)
{
    struct trunk *trunk = arg;
    const struct tunnel_options *options = &trunk->tunnels->options;
    int64_t limit = MIN(SILENCE_LIMIT, options->heartbeat_timeout_ms);
    int64_t idle_limit =
        trunk->serves ? SERVER_IDLE_LIMIT : IDLE_HEARTBEATS * options->heartbeat_interval_ms;

    if (trunk->greeting != NULL) {
        h2_break(&trunk->h2, "no greeting came in time");
    } else if (silence(trunk) >= limit) {
        h2_break(&trunk->h2, "it has gone silent, and answers no PING");
    } else {
        if (trunk->h2.streams == NULL && clock_now() - trunk->used_at >= idle_limit)
            trunk_retire(trunk);
        ping(trunk);
        timer_start(trunk->timer, MIN(MIN(PING_INTERVAL, options->heartbeat_interval_ms),
                                      limit - silence(trunk)));
    }
}

bool trunk_takes_flows(const struct trunk *trunk)
{
    return trunk->greeting == NULL && !trunk->serves && !trunk->is_retired &&
           h2_can_request(&trunk->h2) &&
           silence(trunk) < SUSPECT_AFTER + 4 * trunk->round_trip_us / 1000;
}

void trunk_note_use(struct trunk *trunk)
{
    if (clock_now() - trunk->heard_at >= SECOND)
        ping(trunk);
}

void trunk_note_stream_gone(struct trunk *trunk)
{
    trunk->used_at = clock_now();
    ping_if_spent(trunk);
}

/* Streams. */

static struct h2_stream *accept_flow(struct h2_connection *h2)
{
    struct trunk *trunk = trunk_of(h2);
    struct flow *flow = flow_new(trunk->tunnels, &trunk->partner->share);

    /* Connecting to a service costs far more than the few bytes that ask for it. */
    if (++trunk->flows_accepted % NEW_FLOWS_PER_TURN == 0)
        h2_yield(h2);
    side_attach_stream(&flow->near, trunk);
    opening_expect(flow);
    return &flow->near.stream;
}

static bool on_header(struct h2_stream *stream, struct bytes name, struct bytes value,
                      bool is_last UNUSED)
{
    struct trunk *trunk = trunk_of(stream->connection);

    if (trunk->headers_of != stream->id) {
        fields_fini(&trunk->headers);
        trunk->header_bytes = 0;
        trunk->headers_of = stream->id;
    }
    trunk->header_bytes += name.len + value.len + FIELD_OVERHEAD;
    if (trunk->header_bytes > MAX_FLOW_HEADER_BYTES)
        return false;
    fields_add(&trunk->headers, name, value);
    return true;
}

static void on_headers_done(struct h2_stream *stream, bool is_last UNUSED)
{
    struct trunk *trunk = trunk_of(stream->connection);

    opening_on_headers(side_of(stream), &trunk->headers);
    fields_fini(&trunk->headers);
    trunk->headers_of = 0;
}

bool trunk_explain_close(const struct trunk *trunk, uint32_t code, struct flow_failure *why)
{
    why->cause = trunk->end_cause;
    if (trunk->h2.cause != NULL)
        error_set(&why->err, ERR_UNAVAILABLE, "the data connection with %s ended: %s",
                  name_of(trunk), trunk->h2.cause);
    else if (wire_read_reset_code(code, &why->cause))
        error_set(&why->err, ERR_UNAVAILABLE, "%s reset it (%s); its `tunnels list` says more",
                  name_of(trunk), flow_cause_name(why->cause));
    else
        error_set(&why->err, ERR_UNAVAILABLE, "%s reset it (%s)", name_of(trunk),
                  nghttp2_http2_strerror(code));
    return trunk->h2.cause != NULL || code != NGHTTP2_CONNECT_ERROR;
}

/* Its life. */

static void on_broke(struct h2_connection *h2)
{
    struct trunk *trunk = trunk_of(h2);

    timer_stop(trunk->timer);
    if (trunk->greeting != NULL)
        greeting_failed(trunk);
    else
        log_debug("the data connection with %s ended: %s", name_of(trunk), h2->cause);
}

static void on_ended(struct h2_connection *h2)
{
    struct trunk *trunk = trunk_of(h2);
    struct tunnels *tunnels = trunk->tunnels;

    if (trunk->partner != NULL) {
        DL_DELETE(trunk->partner->trunks, trunk);
        tunnels->trunk_count--;
    } else {
        DL_DELETE(tunnels->strangers, trunk);
        tunnels->stranger_count--;
    }
    greeting_free(trunk->greeting);
    fields_fini(&trunk->headers);
    timer_free(trunk->timer);
    free(trunk->member_id);
    free(trunk);
    tunnels_check_drained(tunnels);
}

struct trunk *trunk_new(struct tunnels *tunnels, const char *address)
{
    static const struct h2_protocol flows = {
        .opened = greeting_on_opened,
        .preamble = greeting_on_data,
        .deliver = on_input,
        .broke = on_broke,
        .ended = on_ended,
        .pong = on_pong,
        .accept = accept_flow,
        .header = on_header,
        .headers_done = on_headers_done,
        .data = side_on_data,
        .input_ended = side_on_input_ended,
        .pull = side_pull,
        .closed = side_on_closed,
    };
    struct trunk *trunk = NEW(struct trunk);

    trunk->tunnels = tunnels;
    trunk->end_cause = FLOW_LINK_LOST;
    trunk->timer = timer_new(on_tick, trunk);
    h2_init(&trunk->h2, &flows, address);
    DL_APPEND(tunnels->strangers, trunk);
    tunnels->stranger_count++;
    return trunk;
}

static bool is_less_useful(const struct trunk *a, const struct trunk *b)
{
    if ((a->h2.streams == NULL) != (b->h2.streams == NULL))
        return a->h2.streams == NULL;
    return a->heard_at <= b->heard_at;
}

static void make_room(struct partner *partner)
{
    struct trunk *trunk, *least = NULL;
    size_t count = 0;

    DL_FOREACH(partner->trunks, trunk) {
        if (trunk->h2.cause != NULL)
            continue;
        count++;
        if (least == NULL || is_less_useful(trunk, least))
            least = trunk;
    }
    if (count >= MAX_TRUNKS)
        trunk_cut(least, FLOW_LIMIT, "the peer has too many data connections");
}

void trunk_assign(struct trunk *trunk, struct partner *partner)
{
    DL_DELETE(trunk->tunnels->strangers, trunk);
    trunk->tunnels->stranger_count--;
    if (partner->name != NULL)
        make_room(partner);
    trunk->partner = partner;
    DL_PREPEND(partner->trunks, trunk);
    trunk->tunnels->trunk_count++;
}

void trunk_start(struct trunk *trunk)
{
    /* There is no limit on streams, where opens would queue in silence: we refuse them aloud. */
    h2_start(&trunk->h2, &(struct h2_settings){
                             .is_server = trunk->serves,
                             .stream_window = WINDOW_LEAST,
                             .connection_window = CONNECTION_WINDOW,
                             .max_header_bytes = MAX_FLOW_HEADER_BYTES,

                             .expects_resets = true,
                             .has_large_frames = true,
                         });
    greeting_free(trunk->greeting);
    trunk->greeting = NULL;
    trunk->heard_at = trunk->used_at = clock_now();
    trunk->is_retired = trunk->tunnels->retired_trunks;
    on_tick(trunk);
    if (!trunk->serves)
        partner_on_trunk(trunk->partner, NULL);
}

void trunk_retire(struct trunk *trunk)
{
    trunk->is_retired = true;
    if (trunk->greeting != NULL)
        h2_break(&trunk->h2, "it is no longer needed");
    else
        ping_if_spent(trunk);
}

void trunk_cut(struct trunk *trunk, enum flow_cause cause, const char *text)
{
    if (trunk->h2.cause != NULL)
        return;
    trunk->is_retired = true;
    trunk->end_cause = cause;
    h2_break(&trunk->h2, text);
}
