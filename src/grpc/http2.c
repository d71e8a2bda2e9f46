#include "grpc/http2.h"

#include "grpc/memory.h"

/* A stranger has HTTP/2's first window of 64 KiB, for all its streams together. */
#define STREAM_WINDOW (2 * MIB)
#define CONNECTION_WINDOW (8 * MIB)
#define STRANGER_MAX_STREAMS 8
#define MAX_STREAMS 256

static nghttp2_session *session_new(struct connection *connection)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;

    nghttp2_session_callbacks_new(&callbacks);
    http2_set_receiving(allocated(callbacks));
    http2_set_sending(callbacks);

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
