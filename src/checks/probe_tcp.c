/* Passes if any of the host's addresses accepts a connection. */
#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "base/loop.h"
#include "checks/probe_kind.h"

struct tcp {
    struct address address;
    const char *const *ips; /* Those not yet tried. */
    struct bufferevent *socket;
};

static void connect_next(struct probe *probe);

static void stop(struct probe *probe)
{
    struct tcp *tcp = probe->state;

    if (tcp->socket != NULL)
        bufferevent_free(tcp->socket);
    tcp->socket = NULL;
}

static void on_event(struct bufferevent *socket UNUSED, short what, void *arg)
{
    struct probe *probe = arg;
    const struct tcp *tcp = probe->state;

    if (what & BEV_EVENT_CONNECTED)
        probe_finish(probe, HEALTH_PASSING, "connected");
    else if (*tcp->ips == NULL)
        probe_finish(probe, HEALTH_CRITICAL, "%s", strerror(errno));
    else
        connect_next(probe);
}

static void connect_next(struct probe *probe)
{
    struct tcp *tcp = probe->state;

    stop(probe);
    tcp->socket = allocated(
        bufferevent_socket_new(loop_base(), -1, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
    bufferevent_setcb(tcp->socket, NULL, NULL, on_event, probe);
    /* An IP address needs no resolver, and every failure then comes as an event. */
    bufferevent_socket_connect_hostname(tcp->socket, loop_resolver(), AF_UNSPEC, *tcp->ips++,
                                        tcp->address.port);
}

static void on_found(struct probe *probe, const char *const *ips)
{
    struct tcp *tcp = probe->state;

    tcp->ips = ips;
    connect_next(probe);
}

void probe_start_tcp(struct probe *probe)
{
    struct tcp *tcp = ARENA_NEW(&probe->arena, struct tcp);

    probe->state = tcp;
    probe->stop = stop;
    probe->label = arena_printf(&probe->arena, "TCP %s", probe->definition->target);
    if (probe_parse_address(probe, probe->definition->target, &tcp->address))
        probe_resolve(probe, tcp->address.host, on_found);
}
