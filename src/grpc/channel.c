#include "grpc/channel.h"

#include <utlist.h>

#include "grpc/connection.h"
#include "h2/dial.h"

#define DEFAULT_CONNECT_TIMEOUT (10 * SECOND)
#define DEFAULT_MAX_MESSAGE (4 * MIB)

struct grpc_channel {
    struct grpc_connection connection;
    struct grpc_channel *prev, *next; /* Once closed. */
    const struct grpc_channel_handler *handler;
    void *arg;
    char *authority;
    size_t max_message;
    bool has_tls;
};

static struct grpc_channel *closed_channels;

static struct grpc_channel *channel_of(struct grpc_connection *connection)
{
    return CONTAINER_OF(connection, struct grpc_channel, connection);
}

static void on_opened(struct grpc_connection *connection)
{
    struct grpc_channel *channel = channel_of(connection);

    if (channel->handler != NULL && channel->handler->ready != NULL)
        channel->handler->ready(channel->arg);
}

static void on_broke(struct grpc_connection *connection)
{
    struct grpc_channel *channel = channel_of(connection);
    static const enum grpc_channel_step steps[] = {
        [H2_STEP_RESOLVE] = GRPC_STEP_RESOLVE,
        [H2_STEP_CONNECT] = GRPC_STEP_CONNECT,
        [H2_STEP_TLS] = GRPC_STEP_TLS,
        [H2_STEP_OPEN] = GRPC_STEP_OPEN,
    };
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "%s", connection->h2.cause);
    if (channel->handler != NULL && channel->handler->failed != NULL)
        channel->handler->failed(channel->arg, steps[connection->h2.step], &err);
}

static void on_ended(struct grpc_connection *connection)
{
    struct grpc_channel *channel = channel_of(connection);

    DL_DELETE(closed_channels, channel);
    free(channel->authority);
    free(channel);
}

struct grpc_channel *grpc_channel_open(const struct grpc_channel_options *options,
                                       const struct grpc_channel_handler *handler, void *arg)
{
    static const struct grpc_owner owner = {
        .opened = on_opened,
        .broke = on_broke,
        .ended = on_ended,
    };
    struct grpc_channel *channel = NEW(struct grpc_channel);
    const struct h2_dial_options dial = {
        .identity = options->identity,
        .roots = options->roots,
        .server_name = options->server_name,
        .protocol = TLS_HTTP2,
        .timeout_ms =
            options->connect_timeout_ms ? options->connect_timeout_ms : DEFAULT_CONNECT_TIMEOUT,
    };

    channel->handler = handler;
    channel->arg = arg;
    channel->authority = xstrdup(options->server_name ? options->server_name : options->address);
    channel->has_tls = options->identity != NULL;
    channel->max_message = options->max_message ? options->max_message : DEFAULT_MAX_MESSAGE;
    connection_init(&channel->connection, &owner, options->address);
    channel->connection.h2.held = true;
    connection_start_http2(&channel->connection);
    h2_dial(&channel->connection.h2, &dial);
    return channel;
}

bool grpc_channel_is_mutual(const struct grpc_channel *channel)
{
    return channel->connection.h2.is_mutual;
}

bool grpc_channel_was_refused(const struct grpc_channel *channel)
{
    return channel->connection.h2.was_refused;
}

void grpc_channel_close(struct grpc_channel *channel)
{
    if (channel == NULL)
        return;
    channel->handler = NULL;
    channel->connection.h2.held = false;
    channel->connection.h2.closing = true;
    DL_APPEND(closed_channels, channel);
    h2_wake(&channel->connection.h2);
}

static void send_request(struct grpc_channel *channel, struct grpc_call *call, const char *path,
                         const struct grpc_metadata *metadata, int64_t timeout_ms)
{
    struct fields headers = { 0 };

    fields_add_text(&headers, ":method", "POST");
    fields_add_text(&headers, ":scheme", channel->has_tls ? "https" : "http");
    fields_add_text(&headers, ":path", path);
    fields_add_text(&headers, ":authority", channel->authority);
    fields_add_text(&headers, "content-type", "application/grpc");
    fields_add_text(&headers, "te", "trailers");
    fields_add_text(&headers, "user-agent", "peerstream/" PEERSTREAM_VERSION);
    if (timeout_ms > 0) {
        fields_add_timeout(&headers, timeout_ms);
        call_set_timeout(call, timeout_ms);
    }
    for (; metadata != NULL && metadata->name != NULL; metadata++)
        fields_add_text(&headers, metadata->name, metadata->value);
    h2_stream_request(&call->stream, &headers);
    fields_fini(&headers);
}

struct grpc_call *grpc_channel_call(struct grpc_channel *channel, const char *path,
                                    const struct grpc_metadata *metadata, int64_t timeout_ms,
                                    const struct grpc_handler *handler, void *arg)
{
    struct grpc_call *call = call_new(&channel->connection);
    const char *cause = channel->connection.h2.cause;

    grpc_call_attach(call, handler, arg);
    call->max_message = channel->max_message;
    call->sent_headers = true;
    if (cause == NULL)
        send_request(channel, call, path, metadata, timeout_ms);
    else
        call_conclude(call, &(struct grpc_status){ .code = GRPC_UNAVAILABLE, .message = cause });
    return call;
}

void grpc_channels_flush(void)
{
    while (closed_channels != NULL)
        connection_end_now(&closed_channels->connection, "shutting down");
}
