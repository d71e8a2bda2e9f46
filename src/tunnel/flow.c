#include "tunnel/flow.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>
#include <utlist.h>

#include "base/loop.h"
#include "base/slices.h"
#include "base/turns.h"
#include "net/reset.h"
#include "tunnel/account.h"
#include "tunnel/opening.h"
#include "tunnel/trail.h"
#include "tunnel/trunk.h"
#include "tunnel/wire.h"

#define SOCKET_LOW_WATER (128 * KIB)
#define COPIES_PER_TURN 16 /* From socket to socket. */
#define RUNS_PER_WRITE 32
#define LAST_WORDS_MS 100

static struct side *other_side(struct side *side)
{
    return side == &side->flow->near ? &side->flow->far : &side->flow->near;
}

void tunnel_tune_socket(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    /* Or the kernel would take megabytes for a reader that has stalled. */
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ SOCKET_LOW_WATER }, sizeof(int));
    /* From the start, so that not even our own death looks like a clean end. */
    set_reset_on_close(fd, true);
}

/* Beginning and ending. */

struct flow *flow_new(struct tunnels *tunnels, struct budget_share *share)
{
    struct flow *flow = NEW(struct flow);

    flows_reap(tunnels); /* So that flows cannot end faster than they are freed. */
    flow->tunnels = tunnels;
    flow->near.flow = flow->far.flow = flow;
    window_init(&flow->near.window, &tunnels->budget, share);
    DL_APPEND(tunnels->flows, flow);
    tunnels->flow_count++;
    return flow;
}

static void end(struct flow *flow)
{
    struct tunnels *tunnels = flow->tunnels;

    flow->has_ended = true;
    opening_end(flow);
    trail_forget(flow);
    byte_queue_drop(&flow->near.inbox, SIZE_MAX);
    byte_queue_drop(&flow->far.inbox, SIZE_MAX);
    window_fini(&flow->near.window);
    window_fini(&flow->far.window);
    account_leave(&flow->inbound);
    account_leave(&flow->outbound);
    timer_free(flow->last_words);
    DL_DELETE(tunnels->flows, flow);
    DL_APPEND(tunnels->ended_flows, flow);
    tunnels->flow_count--;
    sliced_work_wake(tunnels->reaper);
}

static void reset_with(struct flow *flow, uint32_t code)
{
    if (flow->has_ended)
        return;
    h2_stream_reset(&flow->near.stream, code);
    h2_stream_reset(&flow->far.stream, code);
    end(flow);
}

static void flow_reset(struct flow *flow)
{
    reset_with(flow, NGHTTP2_CONNECT_ERROR);
}

void flow_fail(struct flow *flow, const struct flow_failure *why)
{
    account_note_failure(flow->inbound, why);
    account_note_failure(flow->outbound, why);
    reset_with(flow, wire_reset_code(why->cause));
}

static void end_if_complete(struct flow *flow)
{
    if (flow->has_ended || flow->opening != NULL || !flow->near.sent_end || !flow->far.sent_end)
        return;
    flow->was_clean = true;
    end(flow);
}

static void detach(struct side *side)
{
    if (side->kind == SIDE_SOCKET) {
        event_del(&side->event);
        if (side->flow->was_clean)
            set_reset_on_close(side_socket(side), false);
        close(side_socket(side));
    } else if (side->kind == SIDE_STREAM) {
        struct trunk *trunk = trunk_of(side->stream.connection);

        h2_stream_fini(&side->stream);
        trunk_note_stream_gone(trunk);
    }
    *side = (struct side){ .flow = side->flow };
}

void flow_detach_far(struct flow *flow)
{
    window_fini(&flow->far.window);
    detach(&flow->far);
    flow->sent_early = 0;
}

bool flows_reap(void *arg)
{
    struct tunnels *tunnels = arg;
    struct flow *flow = tunnels->ended_flows;

    if (flow == NULL)
        return false;
    DL_DELETE(tunnels->ended_flows, flow);
    detach(&flow->near);
    detach(&flow->far);
    free(flow);
    tunnels_check_drained(tunnels);
    return tunnels->ended_flows != NULL;
}

/* What waits. */

static size_t held(const struct side *side)
{
    return side->window.held;
}

static void hold(struct side *from, struct bytes data)
{
    struct tunnels *tunnels = from->flow->tunnels;
    struct window *window;
    struct flow_failure why;

    byte_queue_add(&from->inbox, data);
    window_hold(&from->window, held(from) + data.len);
    while ((window = flow_budget_overdrawn_by(&tunnels->budget)) != NULL) {
        (void)flow_failure(&why, FLOW_LIMIT,
                           "slow readers hold all of --max-flow-memory, and this one held most");
        flow_fail(CONTAINER_OF(window, struct side, window)->flow, &why);
    }
}

/* The other side has taken `len` more, so the sender may send as much again. */
static void note_passed(struct side *from, size_t len)
{
    struct flow *flow = from->flow;
    bool from_client = from == &flow->near;

    account_count_bytes(flow->inbound, !from_client, len);
    account_count_bytes(flow->outbound, from_client, len);
    if (!from_client)
        trail_forget(flow);
    if (from->stream.id != 0 && !from->got_end) {
        int64_t round_trip_us = trunk_of(from->stream.connection)->round_trip_us;

        h2_stream_credit(&from->stream, window_pass(&from->window, len, round_trip_us));
    }
}

/* The same for the first bytes of the inbox. */
static void note_drained(struct side *from, size_t len)
{
    byte_queue_drop(&from->inbox, len);
    window_hold(&from->window, held(from) - len);
    note_passed(from, len);
}

/* Sockets. */

static void on_last_words_over(void *flow)
{
    flow_reset(flow);
}

/* A service that answers and then resets, as for a request that is too large, is still heard. */
static void note_socket_reset(struct side *side)
{
    struct flow *flow = side->flow;

    side->was_reset = true;
    side->writable = false;
    if (side->got_end || flow->opening != NULL) {
        flow_reset(flow);
    } else if (flow->last_words == NULL) {
        flow->last_words = timer_new(on_last_words_over, flow);
        timer_start(flow->last_words, LAST_WORDS_MS);
    }
}

/* Until the socket says that it has no more, since that is the only way to find its end. */
static size_t read_socket(struct side *side, uint8_t *out, size_t room)
{
    size_t len = 0;

    /* Large reads make the kernel grow the socket's buffer, which a stalled flow would fill. */
    if (side->bytes_read < PROOF_OF_A_READER)
        room = MIN(room, WINDOW_LEAST);
    while (len < room && side->readable && !side->got_end) {
        ssize_t got = recv(side_socket(side), out + len, room - len, 0);

        if (got > 0) {
            len += (size_t)got;
            side->bytes_read += (size_t)got;
        } else if (got < 0 && errno == EAGAIN) {
            side->readable = false;
        } else {
            if (got < 0)
                note_socket_reset(side);
            side->got_end = true;
        }
    }
    return len;
}

/* Returns how much a write has taken. */
static size_t note_written(struct side *to, ssize_t result)
{
    if (result < 0 && errno == EAGAIN)
        to->writable = false;
    else if (result < 0)
        note_socket_reset(to);
    return (size_t)MAX(result, 0);
}

static void pass_on(struct side *from, struct bytes data)
{
    struct side *to = other_side(from);
    size_t sent = 0;

    if (to->writable && held(from) == 0)
        sent = note_written(to, send(side_socket(to), data.data, data.len, MSG_NOSIGNAL));
    if (sent > 0)
        note_passed(from, sent);
    if (sent < data.len && !from->flow->has_ended)
        hold(from, bytes_of(data.data + sent, data.len - sent));
}

static void write_inbox(struct side *from, struct side *to)
{
    while (!from->flow->has_ended && held(from) > 0 && to->writable) {
        struct iovec runs[RUNS_PER_WRITE];
        struct msghdr message = { .msg_iov = runs };

        message.msg_iovlen = byte_queue_peek(&from->inbox, runs, RUNS_PER_WRITE);

        size_t sent = note_written(to, sendmsg(side_socket(to), &message, MSG_NOSIGNAL));

        if (sent > 0)
            note_drained(from, sent);
    }
}

static void copy_between_sockets(struct side *from)
{
    static uint8_t scratch[WINDOW_LEAST];

    for (int n = 0; !from->flow->has_ended && held(from) == 0; n++) {
        if (n == COPIES_PER_TURN) {
            /* Watching it afresh has it reported again in the next turn. */
            event_del(&from->event);
            event_add(&from->event, NULL);
            return;
        }

        size_t len = read_socket(from, scratch, sizeof(scratch));
        if (len == 0)
            return;
        pass_on(from, bytes_of(scratch, len));
    }
}

static void write_end(struct side *from, struct side *to)
{
    if (from->was_reset) {
        flow_reset(from->flow);
    } else if (!to->was_reset) {
        to->sent_end = true;
        shutdown(side_socket(to), SHUT_WR);
        end_if_complete(from->flow);
    }
}

/* Moves what can move from this side to the other. */
static void advance(struct side *from)
{
    struct side *to = other_side(from);

    if (from->flow->has_ended || to->sent_end)
        return;
    if (to->kind == SIDE_STREAM && (held(from) > 0 || from->readable || from->got_end))
        h2_stream_wake(&to->stream);
    if (to->kind != SIDE_SOCKET)
        return;
    write_inbox(from, to);
    if (from->kind == SIDE_SOCKET)
        copy_between_sockets(from);
    if (!from->flow->has_ended && from->got_end && held(from) == 0)
        write_end(from, to);
}

static bool has_error(int fd)
{
    int error = 0;

    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
    return error != 0;
}

static void on_socket_event(evutil_socket_t fd, short what, void *arg)
{
    struct side *side = arg;
    /* A read would find a reset, but none may be coming. */
    bool is_unread = side->readable || side->got_end || side->flow->opening != NULL;

    if (side->flow->has_ended)
        return;
    turn_note_work("flows");
    if ((what & EV_READ) && is_unread && has_error(fd))
        note_socket_reset(side);
    side->readable |= (what & EV_READ) != 0;
    side->writable |= (what & EV_WRITE) && !side->was_reset;
    advance(side);
    advance(other_side(side));
}

void side_attach_socket(struct side *side, int fd)
{
    side->kind = SIDE_SOCKET;
    side->writable = true;
    side->readable = side == &side->flow->near; /* A client may have spoken already. */
    /* Edge-triggered: one system call for its whole life, and a reset is seen even while stalled.
     */
    event_assign(&side->event, loop_base(), fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST,
                 on_socket_event, side);
    event_add(&side->event, NULL);
}

/* Streams. */

void side_attach_stream(struct side *side, struct trunk *trunk)
{
    side->kind = SIDE_STREAM;
    h2_stream_init(&side->stream, &trunk->h2);
}

void flow_send_early(struct flow *flow)
{
    advance(&flow->near);
}

void flow_begin(struct flow *flow)
{
    size_t early = flow->sent_early;

    opening_end(flow);
    flow->sent_early = 0;
    if (early > 0)
        note_drained(&flow->near, early);
    if (flow->near.kind == SIDE_STREAM)
        h2_stream_credit(&flow->near.stream, window_open(&flow->near.window));
    advance(&flow->near);
    advance(&flow->far);
}

void side_on_data(struct h2_stream *stream, struct bytes data)
{
    struct side *from = side_of(stream);

    /* At once, or a few stalled readers would stop the whole connection. */
    h2_consume(stream->connection, data.len);
    if (from->flow->has_ended || data.len == 0)
        return;
    pass_on(from, data);
    advance(from);
}

void side_on_input_ended(struct h2_stream *stream)
{
    side_of(stream)->got_end = true;
    advance(side_of(stream));
}

/* Before the answer, what is sent also stays. */
static size_t pull_early(struct flow *flow, uint8_t *out, size_t room)
{
    struct side *from = &flow->near;

    if (from->kind == SIDE_SOCKET) {
        size_t got = read_socket(from, out, MIN(room, WINDOW_LEAST - held(from)));

        if (got > 0 && !flow->has_ended)
            hold(from, bytes_of(out, got));
    }

    size_t len = byte_queue_copy(&from->inbox, flow->sent_early, out, room);
    flow->sent_early += len;
    return len;
}

/* A socket is read only now that the bytes can leave, so an idle flow has no buffer. */
static size_t pull_open(struct side *from, uint8_t *out, size_t room)
{
    size_t len;

    if (held(from) > 0) {
        len = byte_queue_copy(&from->inbox, 0, out, room);
        note_drained(from, len);
    } else if ((len = read_socket(from, out, room)) > 0) {
        note_passed(from, len);
    }
    return len;
}

size_t side_pull(struct h2_stream *stream, uint8_t *out, size_t room, enum h2_next *next)
{
    struct side *to = side_of(stream), *from = other_side(to);
    struct flow *flow = to->flow;
    size_t len = flow->opening ? pull_early(flow, out, room) : pull_open(from, out, room);

    if (flow->has_ended)
        return 0;
    if (held(from) > flow->sent_early || (from->was_reset && len > 0)) {
        *next = H2_MORE;
    } else if (from->was_reset) {
        flow_reset(flow);
    } else if (from->got_end) {
        *next = H2_END;
        to->sent_end = true;
        end_if_complete(flow);
    } else {
        *next = from->readable && len > 0 ? H2_MORE : H2_NOTHING_YET;
    }
    return len;
}

void side_on_closed(struct h2_stream *stream, uint32_t code)
{
    struct side *side = side_of(stream);
    struct flow *flow = side->flow;
    struct flow_failure why;

    if (flow->has_ended || (code == NGHTTP2_NO_ERROR && side->got_end && side->sent_end))
        return;

    bool is_failure = trunk_explain_close(trunk_of(stream->connection), code, &why);
    if (flow->opening != NULL && side == &flow->far)
        opening_on_lost(flow, &why, code == NGHTTP2_REFUSED_STREAM);
    else if (is_failure)
        flow_fail(flow, &why);
    else
        flow_reset(flow);
}
