#include "peerstream/stream.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/turns.h"
#include "peerstream/calls.h"
#include "peerstream/core.h"
#include "peerstream/credentials.h"
#include "peerstream/hangups.h"
#include "peerstream/links/saver.h"
#include "peerstream/termination.h"

/* Then the loop writes those out and polls, so that a large fan-out starves nothing. */
#define STREAMS_PER_TURN 256
#define MICROSECONDS_PER_TURN 5000

#define STREAM_OF(pointer) CONTAINER_OF(pointer, struct stream, link)

struct stream_queue {
    struct stream *runnable;
    struct timer *runner;
};

static void count_sent(struct stream *stream, size_t len)
{
    stream->link.traffic->bytes_sent += len;
    stream->peering->last_send = clock_now();
}

static void link_queue(struct link *link, struct bytes head, struct blob *tail)
{
    count_sent(STREAM_OF(link), head.len + (tail ? tail->len : 0));
    if (STREAM_OF(link)->call != NULL)
        grpc_call_send(STREAM_OF(link)->call, head, tail);
}

static void link_queue_first(struct link *link, struct bytes message)
{
    count_sent(STREAM_OF(link), message.len);
    grpc_call_send_first(STREAM_OF(link)->call, message);
}

static size_t link_backlog(const struct link *link)
{
    return grpc_call_backlog(STREAM_OF(link)->call);
}

static size_t link_copied_backlog(const struct link *link)
{
    return grpc_call_copied_backlog(STREAM_OF(link)->call);
}

static void link_wake(struct link *link)
{
    struct stream *stream = STREAM_OF(link);
    struct stream_queue *queue = stream->peering->ps->stream_queue;

    if (stream->prev != NULL)
        return;
    if (queue->runnable == NULL && !timer_is_pending(queue->runner))
        timer_defer(queue->runner);
    DL_APPEND(queue->runnable, stream);
}

static void leave_queue(struct stream_queue *queue, struct stream *stream)
{
    DL_DELETE(queue->runnable, stream);
    stream->prev = NULL;
}

static void stream_free(struct stream *stream)
{
    session_fini(&stream->session);
    if (stream->prev != NULL)
        leave_queue(stream->peering->ps->stream_queue, stream);
    stream->peering->stream = NULL;
    timer_free(stream->timer);
    free(stream->address);
    free(stream);
}

/* `status` may borrow from the stream. One that never was a link is its dialer's to report. */
static void end(struct stream *stream, const struct grpc_status *status, enum link_event_kind kind)
{
    struct peering *peering = stream->peering;
    struct buffer last_words = { 0 };
    struct error cause;

    describe_failure(&cause, stream->address, status);
    if (status == &peering_was_deleted)
        message_encode(&last_words, stream->link.dialect,
                       MESSAGE_OF(TERMINATED, .terminated = EMPTY_BODY));
    if (stream->call != NULL)
        hangups_add(peering->ps->hangups, stream->call, buffer_bytes(&last_words), status);
    buffer_fini(&last_words);
    stream_free(stream);
    if (peering_is_linked(peering))
        link_state_change(peering, &(struct link_event){ kind, .cause = cause.text });
}

void stream_close(struct stream *stream, const struct grpc_status *status)
{
    end(stream, status, LINK_CLOSED);
}

void stream_replace(struct stream *stream)
{
    static const struct grpc_status replaced = {
        .code = GRPC_ABORTED,
        .message = "a newer stream for this peering has replaced this one",
    };

    if (stream != NULL)
        end(stream, &replaced, LINK_REPLACED);
}

static void end_in_failure(struct stream *stream, const struct grpc_status *status)
{
    enum link_event_kind kind = LINK_BROKE;

    if (status->from_peer && status->code == GRPC_FAILED_PRECONDITION)
        kind = LINK_REDIRECTED;
    else if (status->from_peer && status->message != NULL &&
             streq(status->message, STREAM_NEW_SETTINGS))
        kind = LINK_CLOSED;
    if (stream->handler != NULL)
        stream->handler->failed(stream->arg, status, stream->session.ledger.has_acked);
    end(stream, status, kind);
}

static void fail_locally(struct stream *stream, enum grpc_code code, const char *reason)
{
    end_in_failure(stream, &(struct grpc_status){ .code = code, .message = reason });
}

static void on_termination_not_stored(struct peering *peering, const struct error *err)
{
    log_warn("peering %s: %s", peering->name, err->text);
    fail_locally(peering->stream, GRPC_UNAVAILABLE, status_for_peer(err).message);
}

/* Does what the session has asked for. False if that was the end of the stream. */
static bool obey(struct stream *stream)
{
    const struct session *session = &stream->session;

    if (session->phase == SESSION_FAILED) {
        fail_locally(stream, session->code, session->reason);
        return false;
    }
    if (session->paused != stream->paused) {
        stream->paused = session->paused;
        (stream->paused ? grpc_call_pause : grpc_call_resume)(stream->call);
    }
    return true;
}

static void run(struct stream *stream)
{
    struct session *session = &stream->session;
    struct peering *peering = stream->peering;
    int64_t now = clock_now();

    if (session->phase != SESSION_OPEN)
        return;
    int64_t deadline = session_run(session, now, grpc_call_last_data(stream->call));
    if (!obey(stream))
        return;
    /* Most runs only move the deadline later. Letting the timer fire early is cheaper. */
    if (deadline < stream->timer_at) {
        stream->timer_at = deadline;
        timer_start(stream->timer, deadline - now);
    }
    if (session->stalled && peering->link_state.phase == LINK_UP) {
        struct error cause;

        error_set(&cause, ERR_UNAVAILABLE, "%s: the peer is connected but acknowledges nothing",
                  stream->address);
        link_state_change(peering,
                          &(struct link_event){ LINK_BEGAN_STALLING, .cause = cause.text });
    } else if (!session->stalled && peering->link_state.phase == LINK_STALLED) {
        link_state_change(peering, &(struct link_event){ .kind = LINK_STOPPED_STALLING });
    }
    if (stream->link.dialect == DIALECT_DRAFT)
        saver_review(peering);
}

static void run_queue(void *arg)
{
    struct stream_queue *queue = arg;
    int64_t stop_at = clock_now_us() + MICROSECONDS_PER_TURN;

    turn_note_work("sending to peers");
    /* While it is pending, a stream that wakes cannot start a second share in this turn. */
    timer_start(queue->runner, 0);
    for (int ran = 0; queue->runnable != NULL && ran < STREAMS_PER_TURN && clock_now_us() < stop_at;
         ran++) {
        struct stream *stream = queue->runnable;

        leave_queue(queue, stream);
        run(stream);
    }
    if (queue->runnable == NULL)
        timer_stop(queue->runner);
}

struct stream_queue *stream_queue_new(void)
{
    struct stream_queue *queue = NEW(struct stream_queue);

    queue->runner = timer_new(run_queue, queue);
    return queue;
}

void stream_queue_free(struct stream_queue *queue)
{
    timer_free(queue->runner);
    free(queue);
}

static void on_timer(void *arg)
{
    struct stream *stream = arg;

    stream->timer_at = NEVER;
    link_wake(&stream->link);
}

static void become_linked(struct stream *stream)
{
    struct peering *peering = stream->peering;

    stream->mutual =
        stream->link.dialer ? grpc_call_is_mutual(stream->call) : credentials_are_mutual(peering);
    grpc_call_forget_headers(stream->call);
    if (stream->handler != NULL)
        stream->handler->linked(stream->arg);
    link_state_change(peering,
                      &(struct link_event){
                          .kind = LINK_CAME_UP,
                          .address = stream->address,
                          .mutual = stream->mutual,
                          .tunnels_lack = extension_tunnels_lack(stream->agreed, stream->mutual),
                      });
}

static void extend(struct stream *stream)
{
    stream->link.tunnels = stream->agreed == EXTENSION_WITH_TUNNELS;
    if (stream->agreed != EXTENSION_NONE)
        session_extend(&stream->session);
}

static void on_headers(void *arg)
{
    struct stream *stream = arg;

    stream->agreed = extension_heard(stream->peering, stream->call);
    extend(stream);
}

static void on_message(void *arg, struct bytes message)
{
    struct stream *stream = arg;
    int64_t now = clock_now();

    if (stream->session.phase != SESSION_OPEN)
        return;
    turn_note_work("a peer's message");
    stream->link.traffic->bytes_received += message.len;
    stream->peering->last_receive = now;
    if (!peering_is_linked(stream->peering))
        become_linked(stream);
    session_receive(&stream->session, message, now);
    if (stream->session.phase == SESSION_TERMINATED)
        termination_store(stream->peering, stream->address, on_termination_not_stored);
    else
        obey(stream);
}

static void on_half_closed(void *arg)
{
    struct stream *stream = arg;

    if (stream->session.phase == SESSION_OPEN)
        fail_locally(stream, GRPC_UNAVAILABLE, "the dialer closed the stream");
}

static void on_drained(void *arg)
{
    struct stream *stream = arg;

    if (ledger_has_work(&stream->session.ledger))
        link_wake(&stream->link);
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct stream *stream = arg;

    stream->call = NULL;
    if (stream->session.phase == SESSION_OPEN)
        end_in_failure(stream, status);
}

static const struct grpc_handler handler = {
    .headers = on_headers,
    .message = on_message,
    .half_closed = on_half_closed,
    .drained = on_drained,
    .closed = on_closed,
};

static struct stream *stream_new(struct peering *peering, const char *address)
{
    static const struct link_ops ops = { link_queue, link_queue_first, link_backlog,
                                         link_copied_backlog, link_wake };
    struct stream *stream = NEW(struct stream);

    stream->link = (struct link){
        .ops = &ops,
        .dialect = peering_dialect(peering),
        .dialer = peering->stored->dialing != NULL,
        .traffic = &peering->traffic,
    };
    stream->peering = peering;
    stream->address = xstrdup(address);
    stream->timer = timer_new(on_timer, stream);
    stream->timer_at = NEVER;
    peering->stream = stream;
    peering->streams++;
    link_wake(&stream->link);
    return stream;
}

void stream_accept(struct peering *peering, struct grpc_call *call, struct bytes subscription)
{
    const char *version = grpc_call_metadata(call, "user-agent");
    char printable[128];

    stream_replace(peering->stream);
    replace_string(&peering->peer_version,
                   version ? text_printable(printable, sizeof(printable), version) : NULL);
    peering->last_receive = clock_now();

    struct stream *stream = stream_new(peering, grpc_call_peer_address(call));
    stream->call = call;
    grpc_call_attach(call, &handler, stream);
    grpc_call_trust(call, peering->ps->options.max_message);
    grpc_call_resume(call);
    stream->agreed = extension_heard(peering, call);
    grpc_call_send_headers(call, extension_metadata(stream->agreed));
    session_init(&stream->session, peering, &stream->link, clock_now());
    extend(stream);
    become_linked(stream);
    if (subscription.len > 0)
        on_message(stream, subscription);
}

void stream_dial(struct peering *peering, struct grpc_channel *channel, const char *address,
                 const struct stream_handler *dialer, void *arg)
{
    struct stream *stream = stream_new(peering, address);
    enum extension offer = stream->link.dialect == DIALECT_DRAFT ? EXTENSION_NONE : EXTENSION_BASIC;

    stream->handler = dialer;
    stream->arg = arg;
    stream->call = grpc_channel_call(channel, METHOD_STREAM_RESOURCES, extension_metadata(offer), 0,
                                     &handler, stream);
    send_open(stream->call, peering);
    session_init(&stream->session, peering, &stream->link, clock_now());
}
