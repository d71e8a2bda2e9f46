#include <stdio.h>

#include "base/text.h"
#include "grpc/http2.h"

#define STRANGER_MAX_FRAMES 1000
#define STRANGER_MAX_BYTES (256 * KIB)
#define MAX_RESPONSE_HEADER_BYTES (64 * KIB)
#define FIELD_OVERHEAD 32 /* RFC 9113, section 6.5.2. */
#define MAX_QUEUED_FRAMES 4096

static int on_begin_frame(nghttp2_session *session UNUSED, const nghttp2_frame_hd *header,
                          void *arg)
{
    struct connection *connection = arg;

    /* Until a server has acknowledged that we take none, nghttp2 queues a reset for each. */
    if (header->type == NGHTTP2_PUSH_PROMISE) {
        connection_break(connection, "the other end used HTTP/2's server push, which gRPC forbids");
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    if (connection->owner->is_server && connection->trusted_calls == 0 &&
        ++connection->stranger_frames > STRANGER_MAX_FRAMES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct connection *connection = arg;

    if (!connection->owner->is_server || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (connection->closing)
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);

    struct grpc_call *call = call_new(connection);
    call->stream_id = frame->hd.stream_id;
    call->max_message = STRANGER_MAX_MESSAGE;
    call_watch_time(call);
    return nghttp2_session_set_stream_user_data(session, call->stream_id, call);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags UNUSED,
                     void *arg UNUSED)
{
    struct grpc_call *call = call_of(session, frame->hd.stream_id);

    if (call == NULL)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

    size_t limit = call_is_served(call) ? MAX_REQUEST_HEADER_BYTES : MAX_RESPONSE_HEADER_BYTES;
    call->header_bytes += name_len + value_len + FIELD_OVERHEAD;
    /* Far past the limit, even reading on so as to refuse politely costs too much. */
    if (call->header_bytes > 16 * limit)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (call->header_bytes > limit)
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "the headers are over the limit of %zu KiB",
                  limit / KIB);
    else if (!call_is_served(call) && ends_stream(frame))
        fields_add(&call->trailers, bytes_of(name, name_len), bytes_of(value, value_len));
    else if (!call->got_headers)
        fields_add(&call->headers, bytes_of(name, name_len), bytes_of(value, value_len));
    return 0;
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

static void on_response_frame(struct grpc_call *call, const nghttp2_frame *frame)
{
    if (frame->hd.type == NGHTTP2_HEADERS && !call->got_headers) {
        if (!check_response(call, ends_stream(frame) ? &call->trailers : &call->headers))
            return;
        call->got_headers = !ends_stream(frame);
    }
    if (ends_stream(frame)) {
        call_conclude(call, NULL);
        /* The server will read no more. If we had finished too, nghttp2 closes the stream. */
        if (!nghttp2_session_get_stream_local_close(call->connection->session, call->stream_id))
            http2_reset(call, NGHTTP2_NO_ERROR);
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct connection *connection = arg;

    connection->got_settings |= frame->hd.type == NGHTTP2_SETTINGS;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;

    struct grpc_call *call = call_of(session, frame->hd.stream_id);
    if (call == NULL)
        return 0;
    if (call_is_served(call)) {
        call->got_headers = true;
        call->got_end = ends_stream(frame);
    } else {
        on_response_frame(call, frame);
    }
    call_mark_due(call);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t stream_id,
                   const uint8_t *data, size_t len, void *arg UNUSED)
{
    struct grpc_call *call = call_of(session, stream_id);

    if (call == NULL || call->released || call->outcome != NULL)
        return nghttp2_session_consume(session, stream_id, len);
    framer_add(&call->inbox, bytes_of(data, len));
    call->uncredited += len;
    call->last_data = clock_now();
    call_mark_due(call);
    /* One paused call must not hold up the others. */
    return call->standing == CALL_TRUSTED ? nghttp2_session_consume_connection(session, len) : 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream_id, uint32_t cause,
                            void *arg UNUSED)
{
    struct grpc_call *call = call_of(session, stream_id);
    struct grpc_status status = { .code = GRPC_INTERNAL };
    char text[64];

    if (call == NULL)
        return 0;
    if (cause == NGHTTP2_CANCEL || (cause == NGHTTP2_NO_ERROR && call_is_served(call)))
        status.code = GRPC_CANCELLED;
    else if (cause == NGHTTP2_REFUSED_STREAM)
        status.code = GRPC_UNAVAILABLE;
    else if (cause == NGHTTP2_ENHANCE_YOUR_CALM)
        status.code = GRPC_RESOURCE_EXHAUSTED;
    snprintf(text, sizeof(text), "the stream was reset (%s)", nghttp2_http2_strerror(cause));
    status.message = text;
    call->stream_id = 0;
    call_conclude(call, &status);
    return 0;
}

void http2_set_receiving(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}

/* Frames that nghttp2 skips reach no callback, and those that it answers may pile up unread. */
static bool is_flooded(const struct connection *connection)
{
    return connection->owner->is_server &&
           ((!connection->was_trusted && connection->bytes_received > STRANGER_MAX_BYTES) ||
            nghttp2_session_get_outbound_queue_size(connection->session) > MAX_QUEUED_FRAMES);
}

void http2_receive(struct connection *connection, struct bytes data)
{
    ssize_t result = nghttp2_session_mem_recv(connection->session, data.data, data.len);

    connection->bytes_received += data.len;
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC) {
        connection_break(connection, "the other end does not speak HTTP/2");
    } else if (result < 0 || is_flooded(connection)) {
        connection->was_flooded = true;
        connection_break(connection, "the other end sent a flood of HTTP/2 frames");
    }
}
