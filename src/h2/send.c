/* Whose DATA leaves next. nghttp2's own order depends on its version, and the newer ones finish one
 * stream before they begin the next, so it is offered one stream at a time. */
#include <utlist.h>

#include "base/clock.h"
#include "h2/internal.h"

#define FRAME_HEADER_SIZE 9

#define SMALL_PAYLOAD (16 * KIB - FRAME_HEADER_SIZE) /* One TLS record. */
#define LARGE_PAYLOAD (LARGE_FRAME_SIZE - FRAME_HEADER_SIZE)
#define LAP_MS 250
#define FAST_BYTES_PER_MS (10 * KIB)
#define FAST_LOW_WATER (256 * KIB)

/* Between fill_frame() and write_frame(). A session's own buffer stays untouched: see memory.c. */
static uint8_t frame_bytes[LARGE_FRAME_SIZE];

void sending_join_line(struct h2_stream *stream, struct h2_stream **line)
{
    if (stream->line != NULL)
        return;
    stream->line = line;
    DL_APPEND2(*line, stream, line_prev, line_next);
}

void sending_leave_line(struct h2_stream *stream)
{
    if (stream->line != NULL)
        DL_DELETE2(*stream->line, stream, line_prev, line_next);
    stream->line = NULL;
}

/* The lines alternate: a short message passes any number of downloads, and cannot starve them. */
static bool call_next(struct h2_connection *connection)
{
    bool from_busy = connection->busy && (connection->busy_is_next || !connection->fresh);
    struct h2_stream *stream = from_busy ? connection->busy : connection->fresh;

    connection->sending = stream;
    if (stream == NULL)
        return false;
    connection->busy_is_next = !from_busy;
    sending_leave_line(stream);
    /* If it has no window, fill_frame() is called once it has, and lines it up again. */
    nghttp2_session_resume_data(connection->session, stream->id);
    return true;
}

static size_t full_payload(const struct h2_connection *connection)
{
    return connection->is_fast ? LARGE_PAYLOAD : SMALL_PAYLOAD;
}

static ssize_t choose_room(nghttp2_session *session UNUSED, uint8_t type UNUSED, int32_t id UNUSED,
                           int32_t connection_window UNUSED, int32_t stream_window UNUSED,
                           uint32_t max_frame UNUSED, void *arg)
{
    return (ssize_t)full_payload(arg);
}

static ssize_t fill_frame(nghttp2_session *session UNUSED, int32_t id, uint8_t *out UNUSED,
                          size_t room, uint32_t *flags, nghttp2_data_source *source UNUSED,
                          void *arg)
{
    struct h2_connection *connection = arg;
    struct h2_stream *stream = stream_of(connection, id);
    enum h2_next next = H2_NOTHING_YET;

    if (stream == NULL || !stream->has_output)
        return NGHTTP2_ERR_DEFERRED;
    if (stream != connection->sending && (connection->fresh || connection->busy)) {
        sending_join_line(stream, &connection->busy);
        return NGHTTP2_ERR_DEFERRED;
    }
    connection->sending = NULL;

    size_t len = connection->protocol->pull(stream, frame_bytes + FRAME_HEADER_SIZE, room, &next);
    if (stream_of(connection, id) == NULL)
        return NGHTTP2_ERR_DEFERRED;
    stream->has_output = next == H2_MORE;
    if (len == 0 && next == H2_NOTHING_YET)
        return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (next == H2_END || next == H2_TRAILERS)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (next == H2_TRAILERS)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)len;
}

const nghttp2_data_provider sending_provider = { .read_callback = fill_frame };

static int write_frame(nghttp2_session *session UNUSED, nghttp2_frame *frame UNUSED,
                       const uint8_t *header, size_t len, nghttp2_data_source *source UNUSED,
                       void *arg)
{
    struct h2_connection *connection = arg;

    memcpy(frame_bytes, header, FRAME_HEADER_SIZE);
    transport_write(&connection->transport, bytes_of(frame_bytes, FRAME_HEADER_SIZE + len));
    connection->lap.sent += len;
    if (len > full_payload(connection) / 2)
        transport_flush(&connection->transport);
    return transport_is_blocked(&connection->transport) ? NGHTTP2_ERR_PAUSE : 0;
}

static void on_headers_sent(struct h2_connection *connection, const nghttp2_frame *frame)
{
    int32_t id = frame->hd.stream_id;
    struct h2_stream *stream = stream_of(connection, id);

    if (stream != NULL && !stream->is_open) {
        stream->is_open = true;
        h2_stream_credit(stream, stream->early_credit);
    }
    /* RFC 9113, section 8.1: after a whole response, tell the client to stop sending. */
    if (connection->is_server && ends_stream(frame) &&
        nghttp2_session_get_stream_remote_close(connection->session, id) == 0)
        nghttp2_submit_rst_stream(connection->session, 0, id, NGHTTP2_NO_ERROR);
}

static int on_frame_sent(nghttp2_session *session UNUSED, const nghttp2_frame *frame, void *arg)
{
    if (frame->hd.type == NGHTTP2_HEADERS)
        on_headers_sent(arg, frame);
    /* One of nghttp2's own limits was reached before ours. */
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code == NGHTTP2_ENHANCE_YOUR_CALM)
        h2_break_for_flood(arg);
    return 0;
}

void sending_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, choose_room);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
}

/* Large frames and a longer queue in the kernel save system calls on a fast link. On a slow one
 * they would keep every short message waiting. */
static void judge_speed(struct h2_connection *connection)
{
    struct h2_lap *lap = &connection->lap;
    uint64_t lap_ms = (uint64_t)(clock_now() - lap->start);
    uint64_t most = MAX(lap->sent, connection->bytes_received - lap->received_before);

    if (lap_ms < LAP_MS && most < LAP_MS * FAST_BYTES_PER_MS)
        return;

    bool is_fast = lap->sent > lap_ms * FAST_BYTES_PER_MS;
    if (is_fast != connection->is_fast)
        transport_set_low_water(&connection->transport,
                                is_fast ? FAST_LOW_WATER : TRANSPORT_LOW_WATER);
    transport_set_bulk(&connection->transport, most > lap_ms * FAST_BYTES_PER_MS);
    connection->is_fast = is_fast;
    *lap = (struct h2_lap){ .start = clock_now(), .received_before = connection->bytes_received };
}

void sending_run(struct h2_connection *connection)
{
    nghttp2_session *session = connection->session;
    struct transport *transport = &connection->transport;
    const uint8_t *data;
    ssize_t len = 0;

    if (connection->has_large_frames)
        judge_speed(connection);
    if (!transport_is_blocked(transport))
        call_next(connection);
    while (!transport_is_blocked(transport) &&
           (len = nghttp2_session_mem_send(session, &data)) >= 0) {
        if (len > 0)
            transport_write(transport, bytes_of(data, (size_t)len));
        else if (transport_is_blocked(transport) || !call_next(connection))
            break;
    }
    connection->sending = NULL;
    transport_flush(transport);

    if (len < 0)
        h2_break(connection, nghttp2_strerror((int)len));
    else if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        h2_break(connection, connection->got_settings
                                 ? "the HTTP/2 connection was shut down"
                                 : "the other end does not speak HTTP/2; check the port");
}
