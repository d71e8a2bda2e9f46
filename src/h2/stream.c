#include <utlist.h>

#include "h2/internal.h"

void h2_stream_init(struct h2_stream *stream, struct h2_connection *connection)
{
    *stream = (struct h2_stream){ .connection = connection };
    DL_APPEND(connection->streams, stream);
}

void h2_stream_fini(struct h2_stream *stream)
{
    struct h2_connection *connection = stream->connection;

    if (connection == NULL)
        return;
    h2_stream_reset(stream, NGHTTP2_CANCEL);
    DL_DELETE(connection->streams, stream);
    *stream = (struct h2_stream){ 0 };
    if (connection->streams == NULL && (connection->closing || connection->cause != NULL))
        h2_wake(connection);
}

static nghttp2_session *session_of(const struct h2_stream *stream)
{
    return stream->connection->session;
}

/* The caller frees the list, which borrows from the fields. */
static nghttp2_nv *list_fields(const struct fields *fields, size_t *count)
{
    const char *name, *value;

    *count = 0;
    for (size_t position = 0; fields_next(fields, &position, &name, &value);)
        ++*count;

    nghttp2_nv *list = xreallocarray(NULL, *count, sizeof(*list));
    for (size_t position = 0, i = 0; fields_next(fields, &position, &name, &value); i++)
        list[i] = (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
    return list;
}

bool h2_can_request(const struct h2_connection *connection)
{
    return connection->cause == NULL && nghttp2_session_check_request_allowed(connection->session);
}

void h2_stream_request(struct h2_stream *stream, const struct fields *headers)
{
    size_t count;
    nghttp2_nv *list = list_fields(headers, &count);
    int32_t id =
        nghttp2_submit_request(session_of(stream), NULL, list, count, &sending_provider, stream);

    free(list);
    stream->id = id;
    h2_wake(stream->connection);
    if (id < 0)
        h2_break(stream->connection, nghttp2_strerror(id));
}

void h2_stream_respond(struct h2_stream *stream, const struct fields *headers, bool has_body)
{
    size_t count;

    if (stream->id == 0)
        return;

    nghttp2_nv *list = list_fields(headers, &count);
    nghttp2_submit_response(session_of(stream), stream->id, list, count,
                            has_body ? &sending_provider : NULL);
    free(list);
    h2_wake(stream->connection);
}

void h2_stream_send_trailers(struct h2_stream *stream, const struct fields *trailers)
{
    size_t count;
    nghttp2_nv *list = list_fields(trailers, &count);

    nghttp2_submit_trailer(session_of(stream), stream->id, list, count);
    free(list);
}

void h2_stream_wake(struct h2_stream *stream)
{
    if (stream->id == 0 || stream->has_output)
        return;
    stream->has_output = true;
    sending_join_line(stream, &stream->connection->fresh);
    h2_wake(stream->connection);
}

static void forget(struct h2_stream *stream)
{
    sending_leave_line(stream);
    stream->id = 0;
}

void stream_note_closed(struct h2_stream *stream, uint32_t code)
{
    if (stream->id == 0)
        return;
    forget(stream);
    stream->connection->protocol->closed(stream, code);
}

void h2_stream_let_go(struct h2_stream *stream)
{
    if (stream->id == 0)
        return;
    nghttp2_session_set_stream_user_data(session_of(stream), stream->id, NULL);
    forget(stream);
}

void h2_stream_reset(struct h2_stream *stream, uint32_t code)
{
    int32_t id = stream->id;

    if (id == 0)
        return;
    h2_stream_let_go(stream);
    nghttp2_submit_rst_stream(session_of(stream), 0, id, code);
    h2_wake(stream->connection);
}

bool h2_stream_has_sent_all(const struct h2_stream *stream)
{
    return stream->id == 0 ||
           nghttp2_session_get_stream_local_close(session_of(stream), stream->id);
}

void h2_stream_set_window(struct h2_stream *stream, uint32_t window)
{
    if (stream->id != 0)
        nghttp2_session_set_local_window_size(session_of(stream), 0, stream->id, (int32_t)window);
}

void h2_stream_consume(struct h2_stream *stream, size_t len)
{
    if (stream->id != 0)
        nghttp2_session_consume_stream(session_of(stream), stream->id, len);
}

void h2_stream_credit(struct h2_stream *stream, uint32_t len)
{
    if (stream->id == 0 || len == 0)
        return;
    if (!stream->is_open) {
        stream->early_credit += len;
        return;
    }
    nghttp2_submit_window_update(session_of(stream), 0, stream->id, (int32_t)len);
    h2_wake(stream->connection);
}
