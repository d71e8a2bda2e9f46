/* All that passes between nghttp2 and a connection's calls. For src/grpc only. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "grpc/connection.h"

#define MAX_REQUEST_HEADER_BYTES (8 * KIB)

void http2_start(struct connection *connection);
void http2_receive(struct connection *connection, struct bytes data);
void http2_send(struct connection *connection);
/* Gives a connection and a call the room that strangers do not get. */
void http2_widen(struct grpc_call *call);
void http2_submit_request(struct grpc_call *call, const struct fields *headers);
/* Without `has_body` it ends the stream. */
void http2_submit_response(struct grpc_call *call, const struct fields *headers, bool has_body);
/* Lets go of the stream, resetting it if it is still open. */
void http2_reset(struct grpc_call *call, uint32_t code);

/* Between the three files. */

void http2_set_receiving(nghttp2_session_callbacks *callbacks);
void http2_set_sending(nghttp2_session_callbacks *callbacks);

/* NULL once the call has let go of its stream. */
static inline struct grpc_call *call_of(nghttp2_session *session, int32_t stream_id)
{
    return nghttp2_session_get_stream_user_data(session, stream_id);
}

static inline bool ends_stream(const nghttp2_frame *frame)
{
    return frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}
