/* gRPC as a protocol over HTTP/2. */
#include "grpc/connection.h"

#include <stdio.h>
#include <utlist.h>

#include "base/text.h"

/* A stranger has HTTP/2's first window of 64 KiB, for all its streams together. */
#define STREAM_WINDOW (2 * MIB)
#define CONNECTION_WINDOW (8 * MIB)
#define STRANGER_MAX_STREAMS 8
#define MAX_STREAMS 256
#define STRANGER_MAX_FRAMES 1000
#define STRANGER_MAX_BYTES (256 * KIB)
#define MAX_REQUEST_HEADER_BYTES (8 * KIB)
#define MAX_RESPONSE_HEADER_BYTES (64 * KIB)
#define MAX_QUEUED_FRAMES 4096

static struct grpc_connection *connection_of(struct h2_connection *h2)
{
    return CONTAINER_OF(h2, struct grpc_connection, h2);
}

static void on_opened(struct h2_connection *h2)
{
    connection_of(h2)->owner->opened(connection_of(h2));
}

static void on_broke(struct h2_connection *h2)
{
    connection_of(h2)->owner->broke(connection_of(h2));
}

static void on_ended(struct h2_connection *h2)
{
    connection_of(h2)->owner->ended(connection_of(h2));
}

static void deliver(struct h2_connection *h2)
{
    struct grpc_connection *connection = connection_of(h2);

    /* Frames that nghttp2 skips reach no callback, and those that it answers may pile up unread. */
    if (h2->is_server && ((!connection->was_trusted && h2->bytes_received > STRANGER_MAX_BYTES) ||
                          h2_queued_frames(h2) > MAX_QUEUED_FRAMES))
        h2_break_for_flood(h2);
    while (connection->due != NULL) {
        struct grpc_call *call = connection->due;
        DL_DELETE2(connection->due, call, due_prev, due_next);
        call->is_due = false;
        call_deliver(call);
    }
}

static bool admits_frame(struct h2_connection *h2)
{
    struct grpc_connection *connection = connection_of(h2);

    return !h2->is_server || connection->trusted_calls > 0 ||
           ++connection->stranger_frames <= STRANGER_MAX_FRAMES;
}

static struct h2_stream *accept_call(struct h2_connection *h2)
{
    struct grpc_call *call = call_new(connection_of(h2));

    call->max_message = STRANGER_MAX_MESSAGE;
    call_watch_time(call);
    return &call->stream;
}

static bool on_header(struct h2_stream *stream, struct bytes name, struct bytes value, bool is_last)
{
    struct grpc_call *call = call_of(stream);
    size_t limit = call_is_served(call) ? MAX_REQUEST_HEADER_BYTES : MAX_RESPONSE_HEADER_BYTES;

    call->header_bytes += name.len + value.len + FIELD_OVERHEAD;
    /* Far past the limit, even reading on so as to refuse politely costs too much. */
    if (call->header_bytes > 16 * limit)
        return false;
    if (call->header_bytes > limit)
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "the headers are over the limit of %zu KiB",
                  limit / KIB);
    else if (!call_is_served(call) && is_last)
        fields_add(&call->trailers, name, value);
    else if (!call->got_headers)
        fields_add(&call->headers, name, value);
    return true;
}

static enum grpc_code code_of_http_status(uint64_t status)
{
    switch (status) {
    case 400:
        return GRPC_INTERNAL;
    case 401:
        return GRPC_UNAUTHENTICATED;
    case 403:
        return GRPC_PERMISSION_DENIED;
    case 404:
        return GRPC_UNIMPLEMENTED;
    case 429:
    case 502:
    case 503:
    case 504:
        return GRPC_UNAVAILABLE;
    default:
        return GRPC_UNKNOWN;
    }
}

/* A proxy or a web server may answer in place of a gRPC server. */
static bool check_response(struct grpc_call *call, const struct fields *fields)
{
    const char *text = fields_get(fields, ":status");
    uint64_t status = 0;

    if (text != NULL && text_to_uint(text, 999, &status) &&
        ((status == 200 && fields_are_grpc(fields)) || fields_get(fields, "grpc-status")))
        return true;
    call_fail(call, code_of_http_status(status), "the server answered with HTTP %u, not with gRPC",
              (unsigned)status);
    return false;
}

static void on_headers_done(struct h2_stream *stream, bool is_last)
{
    struct grpc_call *call = call_of(stream);

    if (call_is_served(call))
        call->got_headers = true;
    else if (!call->got_headers && check_response(call, is_last ? &call->trailers : &call->headers))
        call->got_headers = !is_last;
    call_mark_due(call);
}

static void on_data(struct h2_stream *stream, struct bytes data)
{
    struct grpc_call *call = call_of(stream);
    bool is_wanted = !call->released && call->outcome == NULL;

    /* One paused call must not hold up the others. */
    if (!is_wanted || call->standing == CALL_TRUSTED)
        h2_consume(stream->connection, data.len);
    if (!is_wanted) {
        h2_stream_consume(stream, data.len);
        return;
    }
    framer_add(&call->inbox, data);
    call->uncredited += data.len;
    call->last_data = clock_now();
    call_mark_due(call);
}

static void on_input_ended(struct h2_stream *stream)
{
    struct grpc_call *call = call_of(stream);

    if (call_is_served(call)) {
        call->got_end = true;
        call_mark_due(call);
        return;
    }
    call_conclude(call, NULL);
    /* The server will read no more. If we had finished too, nghttp2 closes the stream. */
    if (!h2_stream_has_sent_all(stream))
        call_reset(call, NGHTTP2_NO_ERROR);
}

static size_t pull(struct h2_stream *stream, uint8_t *out, size_t room, enum h2_next *next)
{
    struct grpc_call *call = call_of(stream);
    size_t len = 0;

    while (len < room && call->outbox.len > 0) {
        struct bytes run = outbox_peek(&call->outbox);
        run.len = MIN(run.len, room - len);
        memcpy(out + len, run.data, run.len);
        outbox_advance(&call->outbox, run.len);
        len += run.len;
    }
    if (call->outbox.len > 0) {
        *next = H2_MORE;
    } else if (!call->sending_ended) {
        call->owes_drained = len > 0 && call->handler != NULL && call->handler->drained != NULL;
        if (call->owes_drained)
            call_mark_due(call);
    } else if (call_is_served(call)) {
        h2_stream_send_trailers(stream, &call->trailers);
        *next = H2_TRAILERS;
    } else {
        *next = H2_END;
    }
    return len;
}

static enum grpc_code code_of_reset(const struct grpc_call *call, uint32_t code)
{
    if (code == NGHTTP2_CANCEL || (code == NGHTTP2_NO_ERROR && call_is_served(call)))
        return GRPC_CANCELLED;
    if (code == NGHTTP2_REFUSED_STREAM)
        return GRPC_UNAVAILABLE;
    return code == NGHTTP2_ENHANCE_YOUR_CALM ? GRPC_RESOURCE_EXHAUSTED : GRPC_INTERNAL;
}

static void on_closed(struct h2_stream *stream, uint32_t code)
{
    struct grpc_call *call = call_of(stream);
    struct grpc_status status = { .code = GRPC_UNAVAILABLE, .message = stream->connection->cause };
    char text[64];

    if (status.message == NULL) {
        snprintf(text, sizeof(text), "the stream was reset (%s)", nghttp2_http2_strerror(code));
        status = (struct grpc_status){ .code = code_of_reset(call, code), .message = text };
    }
    call_conclude(call, &status);
}

void connection_init(struct grpc_connection *connection, const struct grpc_owner *owner,
                     const char *peer_address)
{
    static const struct h2_protocol grpc = {
        .opened = on_opened,
        .deliver = deliver,
        .broke = on_broke,
        .ended = on_ended,
        .admits_frame = admits_frame,
        .accept = accept_call,
        .header = on_header,
        .headers_done = on_headers_done,
        .data = on_data,
        .input_ended = on_input_ended,
        .pull = pull,
        .closed = on_closed,
    };

    connection->owner = owner;
    h2_init(&connection->h2, &grpc, peer_address);
}

void connection_start_http2(struct grpc_connection *connection)
{
    static const struct h2_settings server = {
        .is_server = true,
        .max_streams = STRANGER_MAX_STREAMS,
        .max_header_bytes = MAX_REQUEST_HEADER_BYTES,
    };
    static const struct h2_settings client = {
        .max_streams = STRANGER_MAX_STREAMS,
        .stream_window = STREAM_WINDOW,
        .connection_window = CONNECTION_WINDOW,
    };

    h2_start(&connection->h2, connection->owner->is_server ? &server : &client);
}

void connection_widen(struct grpc_call *call)
{
    struct grpc_connection *connection = call->connection;

    if (!connection->was_trusted)
        h2_widen(&connection->h2, MAX_STREAMS, CONNECTION_WINDOW);
    h2_consume(&connection->h2, call->uncredited);
    if (!call->got_end)
        h2_stream_set_window(&call->stream, STREAM_WINDOW);
}

void connection_end_now(struct grpc_connection *connection, const char *cause)
{
    struct h2_stream *stream;

    DL_FOREACH(connection->h2.streams, stream) {
        struct grpc_call *call = call_of(stream);

        if (call->outcome != NULL)
            call->outcome->is_orderly = false;
        call_fail(call, GRPC_UNAVAILABLE, "%s", cause);
        call_mark_due(call);
    }
    h2_end_now(&connection->h2, cause);
}
