/* The nghttp2 session, and all that it receives. */
#include "h2/internal.h"
#include "h2/memory.h"

#define UNLIMITED_RATE (UINT64_C(1) << 32)

static int on_begin_frame(nghttp2_session *session UNUSED, const nghttp2_frame_hd *header,
                          void *arg)
{
    struct h2_connection *connection = arg;
    bool (*admits_frame)(struct h2_connection *) = connection->protocol->admits_frame;

    /* Until a server has acknowledged that we take none, nghttp2 queues a reset for each. */
    if (header->type == NGHTTP2_PUSH_PROMISE)
        h2_break(connection, "the other end used HTTP/2's server push, which is turned off");
    else if (admits_frame != NULL && !admits_frame(connection))
        h2_break_for_flood(connection);
    return connection->cause ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct h2_connection *connection = arg;

    if (!connection->is_server || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (connection->closing)
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);

    struct h2_stream *stream = connection->protocol->accept(connection);
    stream->id = frame->hd.stream_id;
    stream->is_open = true;
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static int on_header(nghttp2_session *session UNUSED, const nghttp2_frame *frame,
                     const uint8_t *name, size_t name_len, const uint8_t *value, size_t value_len,
                     uint8_t flags UNUSED, void *arg)
{
    const struct h2_connection *connection = arg;
    struct h2_stream *stream = stream_of(connection, frame->hd.stream_id);

    if (stream == NULL ||
        !connection->protocol->header(stream, bytes_of(name, name_len), bytes_of(value, value_len),
                                      ends_stream(frame)))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return 0;
}

static void on_stream_frame(struct h2_connection *connection, const nghttp2_frame *frame)
{
    struct h2_stream *stream = stream_of(connection, frame->hd.stream_id);

    if (stream != NULL && frame->hd.type == NGHTTP2_HEADERS) {
        connection->protocol->headers_done(stream, ends_stream(frame));
        stream = stream_of(connection, frame->hd.stream_id);
    }
    if (stream != NULL && ends_stream(frame))
        connection->protocol->input_ended(stream);
}

static int on_frame(nghttp2_session *session UNUSED, const nghttp2_frame *frame, void *arg)
{
    struct h2_connection *connection = arg;

    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)
        on_stream_frame(connection, frame);
    else if (frame->hd.type == NGHTTP2_SETTINGS)
        connection->got_settings = true;
    else if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
             connection->protocol->pong != NULL)
        connection->protocol->pong(connection);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags UNUSED, int32_t stream_id,
                   const uint8_t *data, size_t len, void *arg)
{
    const struct h2_connection *connection = arg;
    struct h2_stream *stream = stream_of(connection, stream_id);

    if (stream == NULL)
        return nghttp2_session_consume_connection(session, len);
    connection->protocol->data(stream, bytes_of(data, len));
    return 0;
}

static int on_stream_closed(nghttp2_session *session UNUSED, int32_t stream_id, uint32_t code,
                            void *arg)
{
    struct h2_stream *stream = stream_of(arg, stream_id);

    if (stream != NULL)
        stream_note_closed(stream, code);
    return 0;
}

static nghttp2_session_callbacks *callbacks_new(void)
{
    nghttp2_session_callbacks *callbacks = NULL;

    nghttp2_session_callbacks_new(&callbacks);
    sending_set_callbacks(allocated(callbacks));
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    return callbacks;
}

static nghttp2_option *options_new(const struct h2_settings *settings)
{
    nghttp2_option *options = NULL;

    nghttp2_option_new(&options);
    nghttp2_option_set_no_auto_window_update(allocated(options), true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_peer_max_concurrent_streams(
        options, settings->max_streams ? settings->max_streams : UINT32_MAX);
    /* Remembering the headers that we sent would cost each peer memory, and save a few bytes. */
    nghttp2_option_set_max_deflate_dynamic_table_size(options, 0);
    if (settings->expects_resets) {
        nghttp2_option_set_stream_reset_rate_limit(options, UNLIMITED_RATE, UNLIMITED_RATE);
#if NGHTTP2_VERSION_NUM >= 0x014300 /* It also counts the frames that cross a reset. */
        nghttp2_option_set_glitch_rate_limit(options, UNLIMITED_RATE, UNLIMITED_RATE);
#endif
    }
    return options;
}

static void announce(nghttp2_session *session, const struct h2_settings *settings)
{
    nghttp2_settings_entry entries[4];
    size_t count = 0;

    if (!settings->is_server)
        entries[count++] = (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, false };
    else if (settings->max_streams > 0)
        entries[count++] = (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                                     settings->max_streams };
    if (settings->stream_window > 0)
        entries[count++] = (nghttp2_settings_entry){ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
                                                     settings->stream_window };
    if (settings->max_header_bytes > 0)
        entries[count++] = (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE,
                                                     settings->max_header_bytes };
    if (settings->has_large_frames)
        entries[count++] =
            (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGE_FRAME_SIZE };
    nghttp2_submit_settings(session, 0, entries, count);
    if (settings->connection_window > 0)
        nghttp2_session_set_local_window_size(session, 0, 0, (int32_t)settings->connection_window);
}

void h2_start(struct h2_connection *connection, const struct h2_settings *settings)
{
    nghttp2_session_callbacks *callbacks = callbacks_new();
    nghttp2_option *options = options_new(settings);
    nghttp2_mem memory = h2_memory_new();
    nghttp2_session *session = NULL;

    if (settings->is_server)
        nghttp2_session_server_new3(&session, callbacks, connection, options, &memory);
    else
        nghttp2_session_client_new3(&session, callbacks, connection, options, &memory);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    connection->session = allocated(session);
    connection->is_server = settings->is_server;
    connection->has_large_frames = settings->has_large_frames;
    announce(session, settings);
}

void h2_receive(struct h2_connection *connection, struct bytes data)
{
    if (connection->cause != NULL)
        return;
    connection->bytes_received += data.len;

    ssize_t result = nghttp2_session_mem_recv(connection->session, data.data, data.len);
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        h2_break(connection, "the other end does not speak HTTP/2");
    else if (result < 0)
        h2_break_for_flood(connection);
}

void h2_widen(struct h2_connection *connection, uint32_t max_streams, uint32_t window)
{
    const nghttp2_settings_entry entry = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams };

    if (connection->cause != NULL)
        return;
    nghttp2_submit_settings(connection->session, 0, &entry, 1);
    nghttp2_session_set_local_window_size(connection->session, 0, 0, (int32_t)window);
    h2_wake(connection);
}

void h2_consume(struct h2_connection *connection, size_t len)
{
    if (connection->cause == NULL)
        nghttp2_session_consume_connection(connection->session, len);
}

size_t h2_queued_frames(const struct h2_connection *connection)
{
    return connection->session ? nghttp2_session_get_outbound_queue_size(connection->session) : 0;
}

void h2_ping(struct h2_connection *connection)
{
    if (connection->cause != NULL)
        return;
    nghttp2_submit_ping(connection->session, 0, NULL);
    h2_wake(connection);
}
