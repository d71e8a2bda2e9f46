/* Everything that passes between nghttp2 and a connection's calls. */
#include <stdio.h>

#include "base/text.h"
#include "grpc/connection.h"
#include "grpc/memory.h"

/* A stranger has HTTP/2's first window of 64 KiB, for all its streams together. */
#define STREAM_WINDOW (2 * MIB)
#define CONNECTION_WINDOW (8 * MIB)
#define STRANGER_MAX_STREAMS 8
#define MAX_STREAMS 256
#define STRANGER_MAX_FRAMES 1000
#define STRANGER_MAX_BYTES (256 * KIB)
#define MAX_REQUEST_HEADER_BYTES (8 * KIB)
#define MAX_RESPONSE_HEADER_BYTES (64 * KIB)
#define FIELD_OVERHEAD 32 /* RFC 9113, section 6.5.2. */
#define MAX_QUEUED_FRAMES 4096
#define FRAME_HEADER_SIZE 9

static struct grpc_call *call_of(nghttp2_session *session, int32_t stream_id)
{
    return nghttp2_session_get_stream_user_data(session, stream_id);
}

static bool is_server(const struct grpc_call *call)
{
    return call->connection->owner->is_server;
}

/* The caller frees the list, which borrows from the fields. */
static nghttp2_nv *list_fields(const struct fields *fields, size_t *count)
{
    nghttp2_nv *list = NULL;
    const char *name, *value;

    *count = 0;
    for (size_t position = 0; fields_next(fields, &position, &name, &value);) {
        list = xreallocarray(list, *count + 1, sizeof(*list));
        list[(*count)++] =
            (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
    }
    return list;
}

void http2_reset(struct grpc_call *call, uint32_t code)
{
    if (call->stream_id == 0)
        return;
    nghttp2_session_set_stream_user_data(call->connection->session, call->stream_id, NULL);
    nghttp2_submit_rst_stream(call->connection->session, 0, call->stream_id, code);
    call->stream_id = 0;
    call_mark_due(call);
}

/* Receiving. */

static int on_begin_frame(nghttp2_session *session UNUSED, const nghttp2_frame_hd *header UNUSED,
                          void *arg)
{
    struct connection *connection = arg;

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

static bool ends_stream(const nghttp2_frame *frame)
{
    return frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags UNUSED,
                     void *arg UNUSED)
{
    struct grpc_call *call = call_of(session, frame->hd.stream_id);

    if (call == NULL)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

    size_t limit = is_server(call) ? MAX_REQUEST_HEADER_BYTES : MAX_RESPONSE_HEADER_BYTES;
    call->header_bytes += name_len + value_len + FIELD_OVERHEAD;
    /* Far past the limit, even reading on so as to refuse politely costs too much. */
    if (call->header_bytes > 16 * limit)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (call->header_bytes > limit)
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "the headers are over the limit of %zu KiB",
                  limit / KIB);
    else if (!is_server(call) && ends_stream(frame))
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
    if (is_server(call)) {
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
    if (cause == NGHTTP2_CANCEL || (cause == NGHTTP2_NO_ERROR && is_server(call)))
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

/* Sending. */

static void submit_trailers(struct grpc_call *call)
{
    size_t count;
    nghttp2_nv *list = list_fields(&call->trailers, &count);

    nghttp2_submit_trailer(call->connection->session, call->stream_id, list, count);
    free(list);
}

/* Says how long the next DATA frame is; write_data() then takes it straight from the outbox. */
static ssize_t measure_data(nghttp2_session *session, int32_t stream_id, uint8_t *out UNUSED,
                            size_t room, uint32_t *flags, nghttp2_data_source *source UNUSED,
                            void *arg UNUSED)
{
    struct grpc_call *call = call_of(session, stream_id);

    if (call == NULL || (call->outbox.len == 0 && !call->sending_ended))
        return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (call->sending_ended && call->outbox.len <= room) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (is_server(call)) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            submit_trailers(call);
        }
    }
    return (ssize_t)MIN(call->outbox.len, room);
}

static int write_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                      size_t len, nghttp2_data_source *source UNUSED, void *arg UNUSED)
{
    struct grpc_call *call = call_of(session, frame->hd.stream_id);
    struct transport *transport = &call->connection->transport;

    transport_write(transport, bytes_of(header, FRAME_HEADER_SIZE));
    while (len > 0) {
        struct bytes run = outbox_peek(&call->outbox);
        run.len = MIN(run.len, len);
        transport_write(transport, run);
        outbox_advance(&call->outbox, run.len);
        len -= run.len;
        call->owes_drained = true;
    }
    if (call->outbox.len == 0)
        call_mark_due(call);
    return transport_is_blocked(transport) ? NGHTTP2_ERR_PAUSE : 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *arg UNUSED)
{
    if (frame->hd.type != NGHTTP2_HEADERS || !ends_stream(frame))
        return 0;

    /* RFC 9113, section 8.1: after a whole response, tell the client to stop sending. */
    struct grpc_call *call = call_of(session, frame->hd.stream_id);
    if (call != NULL && is_server(call) && !call->got_end)
        http2_reset(call, NGHTTP2_NO_ERROR);
    return 0;
}

void http2_send(struct connection *connection)
{
    nghttp2_session *session = connection->session;
    struct transport *transport = &connection->transport;
    const uint8_t *data;
    ssize_t len = 0;

    while (!transport_is_blocked(transport) && (len = nghttp2_session_mem_send(session, &data)) > 0)
        transport_write(transport, bytes_of(data, (size_t)len));
    transport_flush(transport);

    if (len < 0)
        connection_break(connection, nghttp2_strerror((int)len));
    else if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        connection_break(connection, connection->got_settings
                                         ? "the HTTP/2 connection was shut down"
                                         : "the other end does not speak HTTP/2; check the port");
}

static const nghttp2_data_provider outbox_provider = { .read_callback = measure_data };

void http2_submit_request(struct grpc_call *call, const struct fields *headers)
{
    size_t count;
    nghttp2_nv *list = list_fields(headers, &count);
    int32_t id = nghttp2_submit_request(call->connection->session, NULL, list, count,
                                        &outbox_provider, call);

    free(list);
    if (id > 0)
        call->stream_id = id;
    else
        connection_break(call->connection, nghttp2_strerror(id));
    connection_wake(call->connection);
}

void http2_submit_response(struct grpc_call *call, const struct fields *headers, bool has_body)
{
    size_t count;
    nghttp2_nv *list = list_fields(headers, &count);

    nghttp2_submit_response(call->connection->session, call->stream_id, list, count,
                            has_body ? &outbox_provider : NULL);
    free(list);
    connection_wake(call->connection);
}

/* Setting up. */

static nghttp2_session *session_new(struct connection *connection)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;

    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_begin_frame_callback(allocated(callbacks), on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);

    nghttp2_option_new(&options);
    nghttp2_option_set_no_auto_window_update(allocated(options), true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_peer_max_concurrent_streams(options, STRANGER_MAX_STREAMS);
    /* Streams are few and long, so remembering the headers that we sent would only cost memory. */
    nghttp2_option_set_max_deflate_dynamic_table_size(options, 0);

    if (connection->owner->is_server)
        nghttp2_session_server_new3(&session, callbacks, connection, options, &http2_memory);
    else
        nghttp2_session_client_new3(&session, callbacks, connection, options, &http2_memory);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return allocated(session);
}

void http2_start(struct connection *connection)
{
    static const nghttp2_settings_entry server[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STRANGER_MAX_STREAMS },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_REQUEST_HEADER_BYTES },
    };
    static const nghttp2_settings_entry client[] = {
        { NGHTTP2_SETTINGS_ENABLE_PUSH, false },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW },
    };

    connection->session = session_new(connection);
    if (connection->owner->is_server) {
        nghttp2_submit_settings(connection->session, 0, server, ARRAY_LEN(server));
    } else {
        nghttp2_submit_settings(connection->session, 0, client, ARRAY_LEN(client));
        nghttp2_session_set_local_window_size(connection->session, 0, 0, CONNECTION_WINDOW);
    }
}

void http2_widen(struct grpc_call *call)
{
    static const nghttp2_settings_entry streams = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                                    MAX_STREAMS };
    struct connection *connection = call->connection;

    if (connection->cause != NULL)
        return;
    if (!connection->was_trusted) {
        nghttp2_submit_settings(connection->session, 0, &streams, 1);
        nghttp2_session_set_local_window_size(connection->session, 0, 0, CONNECTION_WINDOW);
    }
    nghttp2_session_consume_connection(connection->session, call->uncredited);
    if (call->stream_id != 0 && !call->got_end)
        nghttp2_session_set_local_window_size(connection->session, 0, call->stream_id,
                                              STREAM_WINDOW);
}
