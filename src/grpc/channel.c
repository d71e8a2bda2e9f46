#include "grpc/channel.h"

#include <openssl/ssl.h>
#include <utlist.h>

#include "base/loop.h"
#include "grpc/dial.h"
#include "grpc/http2.h"
#include "tls/roots.h"
#include "tls/session.h"

#define DEFAULT_CONNECT_TIMEOUT (10 * SECOND)
#define DEFAULT_MAX_MESSAGE (4 * MIB)

struct grpc_channel {
    struct connection connection;
    struct grpc_channel *prev, *next; /* Once closed. */
    const struct grpc_channel_handler *handler;
    void *arg;
    char *authority;
    size_t max_message;
    enum grpc_channel_step step;
    bool was_refused;

    /* Until it is open. */
    struct dial *dial;
    struct timer *handshake_timer;
    int64_t connect_deadline;
    struct tls_roots *roots;
    char *server_name;

    struct tls_identity *identity;
};

static struct grpc_channel *closed_channels;

static struct grpc_channel *channel_of(struct connection *connection)
{
    return CONTAINER_OF(connection, struct grpc_channel, connection);
}

static void stop_connecting(struct grpc_channel *channel)
{
    dial_cancel(channel->dial);
    timer_free(channel->handshake_timer);
    tls_roots_unref(channel->roots);
    free(channel->server_name);
    channel->dial = NULL;
    channel->handshake_timer = NULL;
    channel->roots = NULL;
    channel->server_name = NULL;
}

static void on_opened(struct connection *connection)
{
    struct grpc_channel *channel = channel_of(connection);

    stop_connecting(channel);
    channel->step = GRPC_STEP_OPEN;
    if (channel->handler != NULL && channel->handler->ready != NULL)
        channel->handler->ready(channel->arg);
}

static void on_broke(struct connection *connection)
{
    struct grpc_channel *channel = channel_of(connection);
    struct error err;

    stop_connecting(channel);
    error_set(&err, ERR_UNAVAILABLE, "%s", connection->cause);
    if (channel->handler != NULL && channel->handler->failed != NULL)
        channel->handler->failed(channel->arg, channel->step, &err);
}

static void on_ended(struct connection *connection)
{
    struct grpc_channel *channel = channel_of(connection);

    stop_connecting(channel);
    DL_DELETE(closed_channels, channel);
    free(channel->authority);
    free(channel);
}

static void on_handshake_timeout(void *arg)
{
    connection_break(arg, "no answer to the TLS handshake in time; check that the port is for TLS");
}

static void on_dialed(void *arg, const struct dial_result *result)
{
    struct grpc_channel *channel = arg;
    SSL *tls = NULL;

    channel->dial = NULL;
    if (result->fd < 0) {
        channel->step = result->resolved ? GRPC_STEP_CONNECT : GRPC_STEP_RESOLVE;
        channel->was_refused = result->refused;
        connection_break(&channel->connection, result->err.text);
        return;
    }
    if (channel->identity != NULL) {
        tls =
            tls_session_client(channel->identity, TLS_HTTP2, channel->roots, channel->server_name);
        channel->handshake_timer = timer_new(on_handshake_timeout, &channel->connection);
        timer_start(channel->handshake_timer, channel->connect_deadline - clock_now());
    }
    channel->step = GRPC_STEP_TLS;
    transport_tune(result->fd);
    connection_start(&channel->connection, result->fd, tls);
}

struct grpc_channel *grpc_channel_open(const struct grpc_channel_options *options,
                                       const struct grpc_channel_handler *handler, void *arg)
{
    static const struct connection_owner owner = {
        .opened = on_opened,
        .broke = on_broke,
        .ended = on_ended,
    };
    struct grpc_channel *channel = NEW(struct grpc_channel);
    int64_t timeout =
        options->connect_timeout_ms ? options->connect_timeout_ms : DEFAULT_CONNECT_TIMEOUT;
    struct address address;
    struct error reported_by_dial;

    if (!address_parse(options->address, &address, &reported_by_dial))
        address.host[0] = '\0';
    channel->server_name = xstrdup(options->server_name ? options->server_name : address.host);
    channel->authority = xstrdup(options->server_name ? options->server_name : options->address);
    channel->identity = options->identity;
    channel->roots = tls_roots_ref(options->roots);
    channel->max_message = options->max_message ? options->max_message : DEFAULT_MAX_MESSAGE;
    channel->connect_deadline = clock_now() + timeout;
    channel->dial = dial_start(options->address, timeout, on_dialed, channel);
    grpc_channel_attach(channel, handler, arg);

    connection_init(&channel->connection, &owner, options->address);
    channel->connection.held = true;
    http2_start(&channel->connection);
    return channel;
}

void grpc_channel_attach(struct grpc_channel *channel, const struct grpc_channel_handler *handler,
                         void *arg)
{
    channel->handler = handler;
    channel->arg = arg;
}

bool grpc_channel_is_mutual(const struct grpc_channel *channel)
{
    return channel->connection.is_mutual;
}

bool grpc_channel_was_refused(const struct grpc_channel *channel)
{
    return channel->was_refused;
}

void grpc_channel_close(struct grpc_channel *channel)
{
    if (channel == NULL)
        return;
    channel->handler = NULL;
    channel->connection.held = false;
    channel->connection.closing = true;
    DL_APPEND(closed_channels, channel);
    connection_wake(&channel->connection);
}

static void send_request(struct grpc_channel *channel, struct grpc_call *call, const char *path,
                         const struct grpc_metadata *metadata, int64_t timeout_ms)
{
    struct fields headers = { 0 };

    fields_add_text(&headers, ":method", "POST");
    fields_add_text(&headers, ":scheme", channel->identity ? "https" : "http");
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
    http2_submit_request(call, &headers);
    fields_fini(&headers);
}

struct grpc_call *grpc_channel_call(struct grpc_channel *channel, const char *path,
                                    const struct grpc_metadata *metadata, int64_t timeout_ms,
                                    const struct grpc_handler *handler, void *arg)
{
    struct grpc_call *call = call_new(&channel->connection);
    const char *cause = channel->connection.cause;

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
