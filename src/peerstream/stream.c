#include "peerstream/stream.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "peerstream/bulletin.h"
#include "peerstream/calls.h"
#include "peerstream/credentials.h"
#include "peerstream/dial/dialer.h"
#include "peerstream/termination.h"
#include "peerstream/upkeep.h"

/* Then the loop writes those out and polls, so that a large fan-out starves nothing. */
#define STREAMS_PER_TURN 256
#define MICROSECONDS_PER_TURN 5000

#define STREAM_OF(pointer) CONTAINER_OF(pointer, struct stream, link)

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
    struct peerstream *ps = stream->peering->ps;

    if (stream->prev != NULL)
        return;
    if (ps->runnable == NULL && !timer_is_pending(ps->runner))
        timer_defer(ps->runner);
    DL_APPEND(ps->runnable, stream);
}

static void leave_run_queue(struct peerstream *ps, struct stream *stream)
{
    DL_DELETE(ps->runnable, stream);
    stream->prev = NULL;
}

static void announce_link(struct peering *peering)
{
    upkeep_review(peering);
    bulletin_announce(peering);
}

static void stream_free(struct stream *stream)
{
    struct peering *peering = stream->peering;
    bool was_linked = stream->linked;

    session_fini(&stream->session);
    if (stream->prev != NULL)
        leave_run_queue(peering->ps, stream);
    timer_free(stream->timer);
    free(stream->address);
    free(stream);
    peering->stream = NULL;
    if (was_linked) {
        peering->link_lost_at = clock_wall();
        announce_link(peering);
    }
}

static void note_end(const struct stream *stream, const struct grpc_status *status,
                     enum log_level level)
{
    struct error cause;

    describe_failure(&cause, stream->address, status);
    peering_set_error(stream->peering, cause.text);
    if (stream->linked)
        log_throttled(level, "peering %s: the stream ended: %s", stream->peering->name, cause.text);
}

void stream_close(struct stream *stream, const struct grpc_status *status)
{
    note_end(stream, status, LOG_LEVEL_INFO);
    if (stream->call != NULL)
        grpc_call_finish(stream->call, status);
    stream_free(stream);
}

void stream_terminate(struct stream *stream)
{
    if (stream->call != NULL)
        send_farewell(stream->call, stream->link.dialect);
    stream_free(stream);
}

/* The link has failed, at either end. `status` may borrow from the stream. */
static void end_in_failure(struct stream *stream, const struct grpc_status *status)
{
    struct dialer *dialer = stream->peering->dialer;
    bool redirected = status->from_peer && status->code == GRPC_FAILED_PRECONDITION;

    if (stream->linked)
        note_end(stream, status, redirected ? LOG_LEVEL_INFO : LOG_LEVEL_WARN);
    if (stream->call != NULL)
        grpc_call_finish(stream->call, status);
    if (dialer != NULL)
        dialer_stream_ended(dialer, status, stream->session.ledger.has_acked);
    stream_free(stream);
}

static void fail_locally(struct stream *stream, enum grpc_code code, const char *reason)
{
    end_in_failure(stream, &(struct grpc_status){ .code = code, .message = reason });
}

void stream_fail(struct stream *stream, const struct error *err)
{
    log_warn("peering %s: %s", stream->peering->name, err->text);
    fail_locally(stream, GRPC_UNAVAILABLE, status_for_peer(err).message);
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
    bool was_stalled = session->stalled;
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
    if (session->stalled && !was_stalled) {
        struct error cause;

        error_set(&cause, ERR_UNAVAILABLE, "%s: the peer is connected but acknowledges nothing",
                  stream->address);
        peering_set_error(peering, cause.text);
        log_throttled(LOG_LEVEL_WARN, "peering %s: %s", peering->name, cause.text);
    }
    if (session->stalled != was_stalled)
        bulletin_announce(peering);
    if (stream->link.dialect == DIALECT_DRAFT)
        upkeep_review(peering);
}

void streams_run(void *arg)
{
    struct peerstream *ps = arg;
    int64_t stop_at = clock_now_us() + MICROSECONDS_PER_TURN;

    /* While it is pending, a stream that wakes cannot start a second share in this turn. */
    timer_start(ps->runner, 0);
    for (int ran = 0; ps->runnable != NULL && ran < STREAMS_PER_TURN && clock_now_us() < stop_at;
         ran++) {
        struct stream *stream = ps->runnable;

        leave_run_queue(ps, stream);
        run(stream);
    }
    if (ps->runnable == NULL)
        timer_stop(ps->runner);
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

    stream->linked = true;
    stream->linked_at = clock_now();
    stream->mutual =
        stream->link.dialer ? grpc_call_is_mutual(stream->call) : credentials_are_mutual(peering);
    grpc_call_forget_headers(stream->call);
    peering->has_streamed = true;
    peering->tunnels_lack = extension_tunnels_lack(stream->agreed, stream->mutual);
    peering->link_lost_at = 0;
    replace_string(&peering->last_error, NULL);
    if (peering->dialer != NULL)
        dialer_stream_linked(peering->dialer);
    log_throttled(LOG_LEVEL_INFO, "peering %s: linked with %s over %s", peering->name,
                  stream->address, stream->mutual ? "mutual TLS" : "TLS");
    announce_link(peering);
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
    stream->link.traffic->bytes_received += message.len;
    stream->peering->last_receive = now;
    if (!stream->linked)
        become_linked(stream);
    session_receive(&stream->session, message, now);
    if (stream->session.phase == SESSION_TERMINATED)
        termination_store(stream->peering); /* Which closes the stream, one way or the other. */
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
    const struct ledger *ledger = &stream->session.ledger;

    if (ledger->queued != NULL || ledger->sending.payload != NULL)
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

    if (peering->stream != NULL) {
        peering->replaced++;
        stream_close(peering->stream,
                     &(struct grpc_status){ .code = GRPC_ABORTED, .message = STREAM_REPLACED });
    }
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

void stream_dial(struct peering *peering, struct grpc_channel *channel, const char *address)
{
    struct stream *stream = stream_new(peering, address);
    enum extension offer = stream->link.dialect == DIALECT_DRAFT ? EXTENSION_NONE : EXTENSION_BASIC;

    stream->call = grpc_channel_call(channel, METHOD_STREAM_RESOURCES, extension_metadata(offer), 0,
                                     &handler, stream);
    send_open(stream->call, peering);
    session_init(&stream->session, peering, &stream->link, clock_now());
}
