#include "grpc/connection.h"

#include <openssl/ssl.h>
#include <utlist.h>

#include "base/loop.h"
#include "grpc/http2.h"
#include "tls/roots.h"
#include "tls/session.h"

void connection_wake(struct connection *connection)
{
    if (connection->awake)
        return;
    connection->awake = true;
    timer_defer(connection->service);
}

void connection_break(struct connection *connection, const char *cause)
{
    struct grpc_call *call;

    if (connection->cause != NULL)
        return;
    connection->cause = xstrdup(cause);
    DL_FOREACH(connection->calls, call) {
        call->stream_id = 0;
        call_conclude(call, &(struct grpc_status){ .code = GRPC_UNAVAILABLE, .message = cause });
    }
    connection_wake(connection);
}

static void deliver(struct connection *connection)
{
    while (connection->due != NULL) {
        struct grpc_call *call = connection->due;
        DL_DELETE2(connection->due, call, due_prev, due_next);
        call->is_due = false;
        call_deliver(call);
    }
}

static void send_output(struct connection *connection)
{
    if (connection->cause == NULL && connection->transport.is_open)
        http2_send(connection);
}

static void say_goodbye(struct connection *connection)
{
    if (connection->cause == NULL && connection->transport.is_open) {
        nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR);
        http2_send(connection);
    }
}

static void shut(struct connection *connection)
{
    transport_close(&connection->transport);
    nghttp2_session_del(connection->session);
    connection->session = NULL;
}

static void end(struct connection *connection)
{
    say_goodbye(connection);
    shut(connection);
    tls_chain_free(connection->peer_chain);
    timer_free(connection->service);
    free(connection->peer_address);
    free(connection->cause);
    connection->owner->ended(connection);
}

static void serve(void *arg)
{
    struct connection *connection = arg;

    connection->awake = true;
    do {
        deliver(connection);
        if (connection->cause != NULL && !connection->told_broke) {
            connection->told_broke = true;
            shut(connection);
            connection->owner->broke(connection);
        }
        send_output(connection);
    } while (connection->due != NULL || (connection->cause != NULL && !connection->told_broke));
    connection->awake = false;
    transport_end_turn(&connection->transport);

    bool is_spent = connection->closing || connection->cause != NULL;
    if (is_spent && connection->calls == NULL && !connection->held)
        end(connection);
}

static struct connection *connection_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct connection, transport);
}

static void on_opened(struct transport *transport, const struct error *err)
{
    struct connection *connection = connection_of(transport);

    connection->awake = true;
    if (err != NULL)
        connection_break(connection, err->text);
    if (connection->cause == NULL && transport->tls != NULL) {
        connection->peer_chain = tls_session_take_chain(transport->tls);
        connection->is_mutual =
            connection->peer_chain != NULL && tls_session_sent_certificate(transport->tls);
    }
    if (connection->cause == NULL)
        connection->owner->opened(connection);
    serve(connection);
}

static void on_readable(struct transport *transport)
{
    struct connection *connection = connection_of(transport);
    struct bytes data;
    struct error err;

    connection->awake = true;
    while (connection->cause == NULL) {
        if (!transport_read(transport, &data, &err)) {
            if (transport->tls == NULL && !connection->got_settings)
                error_set(&err, err.kind, "%s before any HTTP/2; it may expect TLS", err.text);
            connection_break(connection, err.text);
        } else if (data.len == 0) {
            break;
        } else {
            http2_receive(connection, data);
            deliver(connection);
        }
    }
    serve(connection);
}

static void on_writable(struct transport *transport)
{
    serve(connection_of(transport));
}

void connection_init(struct connection *connection, const struct connection_owner *owner,
                     const char *peer_address)
{
    connection->owner = owner;
    connection->peer_address = xstrdup(peer_address);
    connection->service = timer_new(serve, connection);
}

void connection_start(struct connection *connection, int fd, SSL *tls)
{
    static const struct transport_handler handler = { on_opened, on_readable, on_writable };

    transport_start(&connection->transport, fd, tls, &handler);
}

void connection_end_now(struct connection *connection, const char *cause)
{
    struct grpc_call *call;

    connection->awake = true;
    DL_FOREACH(connection->calls, call) {
        if (call->outcome != NULL)
            call->outcome->is_orderly = false;
        call_fail(call, GRPC_UNAVAILABLE, "%s", cause);
        call_mark_due(call);
    }
    send_output(connection);
    say_goodbye(connection);
    connection_break(connection, cause);
    deliver(connection);
    end(connection);
}
