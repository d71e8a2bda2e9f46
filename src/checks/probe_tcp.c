/* Passes if the host accepts a connection, and finishes a TLS handshake where one is asked for. */
#include <event2/bufferevent_ssl.h>
#include <unistd.h>

#include "base/loop.h"
#include "checks/probe_kind.h"
#include "net/dial.h"
#include "tls/session.h"

struct tcp {
    struct address address;
    struct dial *dial;
    struct bufferevent *handshake;
};

static void stop(struct probe *probe)
{
    const struct tcp *tcp = probe->state;

    dial_cancel(tcp->dial);
    if (tcp->handshake != NULL)
        bufferevent_free(tcp->handshake);
}

static void on_handshake(struct bufferevent *socket, short what, void *arg)
{
    struct error err;

    if (what & BEV_EVENT_CONNECTED) {
        probe_finish(arg, HEALTH_PASSING, "connected with TLS");
        return;
    }
    tls_session_explain(bufferevent_openssl_get_ssl(socket), bufferevent_get_openssl_error(socket),
                        &err);
    probe_fail_connection(arg, err.text);
}

static void on_dialled(void *arg, const struct dial_result *result)
{
    struct probe *probe = arg;
    struct tcp *tcp = probe->state;

    tcp->dial = NULL;
    if (result->fd < 0) {
        probe_finish(probe, HEALTH_CRITICAL, "%s", result->err.text);
    } else if (probe->definition->use_tls) {
        tcp->handshake = probe_tls_socket(probe, result->fd, tcp->address.host);
        bufferevent_setcb(tcp->handshake, NULL, NULL, on_handshake, probe);
    } else {
        close(result->fd);
        probe_finish(probe, HEALTH_PASSING, "connected");
    }
}

void probe_start_tcp(struct probe *probe)
{
    const char *target = probe->definition->target;
    struct tcp *tcp = ARENA_NEW(&probe->arena, struct tcp);
    struct error err;

    probe->state = tcp;
    probe->stop = stop;
    probe->label = arena_printf(&probe->arena, "TCP %s", target);
    if (address_parse(target, &tcp->address, &err))
        tcp->dial = dial_start(target, probe_timeout(probe), on_dialled, probe);
    else
        probe_finish(probe, HEALTH_CRITICAL, "%s", err.text);
}
