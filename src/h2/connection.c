#include <openssl/ssl.h>
#include <utlist.h>

#include "base/loop.h"
#include "h2/internal.h"
#include "tls/roots.h"
#include "tls/session.h"

void h2_wake(struct h2_connection *connection)
{
    connection->stirred = true;
    if (connection->awake)
        return;
    connection->awake = true;
    timer_defer(connection->service);
}

void h2_break(struct h2_connection *connection, const char *cause)
{
    struct h2_stream *stream, *next;

    if (connection->cause != NULL)
        return;
    connection->cause = xstrdup(cause);
    DL_FOREACH_SAFE(connection->streams, stream, next)
        stream_note_closed(stream, NGHTTP2_INTERNAL_ERROR);
    h2_wake(connection);
}

void h2_break_for_flood(struct h2_connection *connection)
{
    connection->was_flooded |= connection->cause == NULL;
    h2_break(connection, "the other end sent a flood of HTTP/2 frames");
}

static void deliver(struct h2_connection *connection)
{
    if (connection->protocol->deliver != NULL)
        connection->protocol->deliver(connection);
}

static bool can_send(const struct h2_connection *connection)
{
    return connection->cause == NULL && connection->session != NULL &&
           connection->transport.is_open;
}

static void say_goodbye(struct h2_connection *connection)
{
    if (can_send(connection)) {
        nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR);
        sending_run(connection);
    }
}

static void shut(struct h2_connection *connection)
{
    dialing_stop(connection);
    transport_close(&connection->transport);
    nghttp2_session_del(connection->session);
    connection->session = NULL;
}

static void end(struct h2_connection *connection)
{
    connection->awake = true;
    say_goodbye(connection);
    shut(connection);
    tls_chain_free(connection->peer_chain);
    timer_free(connection->service);
    free(connection->peer_address);
    free(connection->cause);
    connection->protocol->ended(connection);
}

static void serve(void *arg)
{
    struct h2_connection *connection = arg;

    connection->awake = true;
    do {
        deliver(connection);
        connection->stirred = false;
        if (can_send(connection)) {
            sending_run(connection);
        } else if (connection->cause != NULL && !connection->told_broke) {
            connection->told_broke = true;
            shut(connection);
            connection->protocol->broke(connection);
        }
    } while (connection->stirred);
    connection->awake = false;
    transport_end_turn(&connection->transport);

    bool is_spent = connection->closing || connection->cause != NULL;
    if (is_spent && connection->streams == NULL && !connection->held)
        end(connection);
}

static struct h2_connection *connection_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct h2_connection, transport);
}

static void on_opened(struct transport *transport, const struct error *err)
{
    struct h2_connection *connection = connection_of(transport);

    connection->awake = true;
    dialing_stop(connection);
    if (err != NULL)
        h2_break(connection, err->text);
    if (connection->cause == NULL && transport->tls != NULL) {
        connection->peer_chain = tls_session_take_chain(transport->tls);
        connection->is_mutual =
            connection->peer_chain != NULL && tls_session_sent_certificate(transport->tls);
    }
    if (connection->cause == NULL) {
        connection->step = H2_STEP_OPEN;
        connection->protocol->opened(connection);
    }
    serve(connection);
}

static void on_readable(struct transport *transport)
{
    struct h2_connection *connection = connection_of(transport);
    struct bytes data;
    struct error err;

    connection->awake = true;
    while (connection->cause == NULL) {
        if (!transport_read(transport, &data, &err)) {
            if (transport->tls == NULL && !connection->got_settings)
                error_set(&err, err.kind, "%s before any HTTP/2; it may expect TLS", err.text);
            h2_break(connection, err.text);
        } else if (data.len == 0) {
            break;
        } else if (connection->session == NULL) {
            connection->protocol->preamble(connection, data);
        } else {
            h2_receive(connection, data);
            deliver(connection);
        }
    }
    serve(connection);
}

static void on_writable(struct transport *transport)
{
    serve(connection_of(transport));
}

static const struct transport_handler transport_handler = { on_opened, on_readable, on_writable };

void h2_init(struct h2_connection *connection, const struct h2_protocol *protocol,
             const char *peer_address)
{
    connection->protocol = protocol;
    connection->peer_address = xstrdup(peer_address);
    connection->service = timer_new(serve, connection);
}

void h2_attach(struct h2_connection *connection, int fd, SSL *tls)
{
    connection->step = H2_STEP_TLS;
    transport_start(&connection->transport, fd, tls, &transport_handler);
}

void h2_take_over(struct h2_connection *connection, struct h2_connection *from)
{
    transport_move(&connection->transport, &from->transport, &transport_handler);
    connection->step = from->step;
    connection->is_mutual = from->is_mutual;
    connection->peer_chain = from->peer_chain;
    from->peer_chain = NULL;
    from->closing = true;
}

void h2_send_preamble(struct h2_connection *connection, struct bytes data)
{
    transport_write(&connection->transport, data);
    transport_flush(&connection->transport);
}

void h2_yield(struct h2_connection *connection)
{
    connection->transport.read_budget = 0;
}

void h2_end_now(struct h2_connection *connection, const char *cause)
{
    connection->awake = true;
    if (can_send(connection))
        sending_run(connection);
    say_goodbye(connection);
    h2_break(connection, cause);
    deliver(connection);
    end(connection);
}
