/* Between the files of this folder. */
#pragma once

#include "h2/connection.h"

/* With the overhead of TLS, just under two of the 64 KiB pieces in which the kernel sends. */
#define LARGE_FRAME_SIZE (126 * KIB)

void dialing_stop(struct h2_connection *connection);

void sending_set_callbacks(nghttp2_session_callbacks *callbacks);
/* Writes what the transport takes in this turn. */
void sending_run(struct h2_connection *connection);
void sending_join_line(struct h2_stream *stream, struct h2_stream **line);
void sending_leave_line(struct h2_stream *stream);
extern const nghttp2_data_provider sending_provider;

/* nghttp2 has forgotten it, or soon will. */
void stream_note_closed(struct h2_stream *stream, uint32_t code);

/* NULL once the protocol has let go of it. */
static inline struct h2_stream *stream_of(const struct h2_connection *connection, int32_t id)
{
    return connection->cause ? NULL : nghttp2_session_get_stream_user_data(connection->session, id);
}

static inline bool ends_stream(const nghttp2_frame *frame)
{
    return frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}
