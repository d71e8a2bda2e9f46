#include "h2/dial.h"

#include "base/clock.h"
#include "base/loop.h"
#include "h2/internal.h"
#include "net/dial.h"
#include "tls/roots.h"

struct h2_dialing {
    struct h2_dial_options options;
    char *server_name;
    struct dial *dial;
    struct timer *handshake_timer;
    int64_t deadline;
};

void dialing_stop(struct h2_connection *connection)
{
    struct h2_dialing *dialing = connection->dialing;

    if (dialing == NULL)
        return;
    dial_cancel(dialing->dial);
    timer_free(dialing->handshake_timer);
    tls_roots_unref(dialing->options.roots);
    free(dialing->server_name);
    free(dialing);
    connection->dialing = NULL;
}

static void on_handshake_timeout(void *arg)
{
    h2_break(arg, "no answer to the TLS handshake in time; check that the port is for TLS");
}

static void on_dialed(void *arg, const struct dial_result *result)
{
    struct h2_connection *connection = arg;
    struct h2_dialing *dialing = connection->dialing;
    const struct h2_dial_options *options = &dialing->options;
    SSL *tls = NULL;

    dialing->dial = NULL;
    if (result->fd < 0) {
        connection->step = result->resolved ? H2_STEP_CONNECT : H2_STEP_RESOLVE;
        connection->was_refused = result->refused;
        h2_break(connection, result->err.text);
        return;
    }
    if (options->identity != NULL) {
        tls = tls_session_client(options->identity, options->protocol, options->roots,
                                 dialing->server_name);
        dialing->handshake_timer = timer_new(on_handshake_timeout, connection);
        timer_start(dialing->handshake_timer, dialing->deadline - clock_now());
    }
    transport_tune(result->fd);
    h2_attach(connection, result->fd, tls);
}

void h2_dial(struct h2_connection *connection, const struct h2_dial_options *options)
{
    struct h2_dialing *dialing = NEW(struct h2_dialing);
    struct address address;
    struct error reported_by_dial;

    if (!address_parse(connection->peer_address, &address, &reported_by_dial))
        address.host[0] = '\0';
    dialing->options = *options;
    dialing->options.roots = tls_roots_ref(options->roots);
    dialing->server_name = xstrdup(options->server_name ? options->server_name : address.host);
    dialing->deadline = clock_now() + options->timeout_ms;
    dialing->dial =
        dial_start(connection->peer_address, options->timeout_ms, on_dialed, connection);
    connection->dialing = dialing;
}
