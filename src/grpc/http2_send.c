#include "grpc/http2.h"

#define FRAME_HEADER_SIZE 9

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
        if (call_is_served(call)) {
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
    if (call != NULL && call_is_served(call) && !call->got_end)
        http2_reset(call, NGHTTP2_NO_ERROR);
    return 0;
}

void http2_set_sending(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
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

void http2_reset(struct grpc_call *call, uint32_t code)
{
    if (call->stream_id == 0)
        return;
    nghttp2_session_set_stream_user_data(call->connection->session, call->stream_id, NULL);
    nghttp2_submit_rst_stream(call->connection->session, 0, call->stream_id, code);
    call->stream_id = 0;
    call_mark_due(call);
}
