/* Passes if the host accepts a connection, and finishes a TLS handshake where one is asked for. */
#include <openssl/ssl.h>
#include <unistd.h>

#include "checks/probe_kind.h"
#include "net/dial.h"
#include "net/transport.h"
#include "tls/session.h"

struct tcp {
    struct probe *probe;
    struct address address;
    struct dial *dial;
    struct transport transport;
};

static void stop(struct probe *probe)
{
    struct tcp *tcp = probe->state;

    dial_cancel(tcp->dial);
    transport_close(&tcp->transport);
}

static void on_handshake(struct transport *transport, const struct error *err)
{
    const struct tcp *tcp = CONTAINER_OF(transport, struct tcp, transport);

    if (err == NULL)
        probe_finish(tcp->probe, HEALTH_PASSING, "connected with TLS");
    else
        probe_fail_connection(tcp->probe, err->text);
    transport_close(transport);
}

static void start_handshake(struct tcp *tcp, int fd)
{
    static const struct transport_handler handler = { .opened = on_handshake };
    const char *name = tcp->probe->definition->tls_server_name;
    SSL *session = tls_session_client(NULL, TLS_HTTP1, probe_roots(tcp->probe),
                                      is_empty(name) ? tcp->address.host : name);

    /* What the server speaks is unknown, and it may refuse a protocol that it does not. */
    SSL_set_alpn_protos(session, NULL, 0);
    /* It is no peer, so what OpenSSL accepts of any server will do. */
    SSL_set_cipher_list(session, "DEFAULT");
    SSL_set1_groups_list(session, "X25519:P-256:P-384:P-521:X448:ffdhe2048:ffdhe3072:ffdhe4096");
    transport_start(&tcp->transport, fd, session, &handler);
}

static void on_dialled(void *arg, const struct dial_result *result)
{
    struct tcp *tcp = arg;

    tcp->dial = NULL;
    if (result->fd < 0) {
        probe_finish(tcp->probe, HEALTH_CRITICAL, "%s", result->err.text);
    } else if (tcp->probe->definition->use_tls) {
        start_handshake(tcp, result->fd);
    } else {
        close(result->fd);
        probe_finish(tcp->probe, HEALTH_PASSING, "connected");
    }
}

void probe_start_tcp(struct probe *probe)
{
    const char *target = probe->definition->target;
    struct tcp *tcp = ARENA_NEW(&probe->arena, struct tcp);
    struct error err;

    tcp->probe = probe;
    probe->state = tcp;
    probe->stop = stop;
    probe->label = arena_printf(&probe->arena, "TCP %s", target);
    if (address_parse(target, &tcp->address, &err))
        tcp->dial = dial_start(target, probe_timeout(probe), on_dialled, tcp);
    else
        probe_finish(probe, HEALTH_CRITICAL, "%s", err.text);
}
