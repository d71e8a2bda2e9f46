#include "net/listen.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "base/address.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/turns.h"

#define ACCEPTS_PER_TURN 128
#define RESERVED_DESCRIPTORS 128
#define PAUSE_MS 100

struct listen_port {
    const struct listen_handler *handler;
    void *arg;
    char *address;
    struct event acceptable;
    struct timer *reopening;
    struct evconnlistener *lent;
    struct listen_port *next_lent;
};

/* libevent gives a lent listener's error callback no argument of ours. */
static struct listen_port *lent_ports;
static int highest_accepted;

int listen_socket(const struct listen_port *port)
{
    return event_get_fd(&port->acceptable);
}

static void resume(void *arg)
{
    struct listen_port *port = arg;

    if (port->lent != NULL)
        evconnlistener_enable(port->lent);
    else
        event_add(&port->acceptable, NULL);
}

/* The socket stays readable, so without the pause the loop would spin. */
static void evict_or_pause(struct listen_port *port, const char *cause)
{
    if (port->handler->evict != NULL && port->handler->evict(port->arg))
        return;
    log_throttled(LOG_LEVEL_WARN, "new connections to %s have to wait: %s", port->address, cause);
    if (port->lent != NULL)
        evconnlistener_disable(port->lent);
    else
        event_del(&port->acceptable);
    timer_start(port->reopening, PAUSE_MS);
}

static rlim_t first_reserved_descriptor(void)
{
    struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur - MIN(limit.rlim_cur / 4, RESERVED_DESCRIPTORS);
}

bool listen_is_reserved(int fd)
{
    return (rlim_t)fd >= first_reserved_descriptor();
}

/* The lowest free descriptor is handed out first, so its number tells how many are in use. Asking
 * for it costs two system calls, which a process that was never near its limit is spared. */
static bool has_descriptor_below(const struct listen_port *port, rlim_t reserved)
{
    if ((rlim_t)highest_accepted < reserved / 2)
        return true;

    int lowest = fcntl(listen_socket(port), F_DUPFD_CLOEXEC, 0);
    if (lowest < 0)
        return false;
    close(lowest);
    return (rlim_t)lowest < reserved;
}

/* NULL if there is room. */
static const char *lack_of_room(const struct listen_port *port, rlim_t reserved)
{
    if (port->handler->is_full != NULL && port->handler->is_full(port->arg))
        return "it has as many as it takes";
    if (!has_descriptor_below(port, reserved))
        return "few file descriptors are left; raise the open-file limit if the load is real";
    return NULL;
}

static bool accept_client(struct listen_port *port)
{
    struct sockaddr_storage client;
    socklen_t len = sizeof(client);
    int fd = accept4(listen_socket(port), (struct sockaddr *)&client, &len,
                     SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
            evict_or_pause(port, strerror(errno));
        return false;
    }
    highest_accepted = MAX(highest_accepted, fd);
    port->handler->accepted(port->arg, fd, (struct sockaddr *)&client);
    return true;
}

static void on_acceptable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct listen_port *port = arg;
    rlim_t reserved = first_reserved_descriptor();

    turn_note_work("accepting connections");
    for (int n = 0; n < ACCEPTS_PER_TURN; n++) {
        const char *lack = lack_of_room(port, reserved);

        /* Only in the first round is someone known to be waiting. */
        if (lack != NULL && n == 0)
            evict_or_pause(port, lack);
        if (lack != NULL || !accept_client(port))
            return;
    }
}

static void on_lent_error(struct evconnlistener *listener, void *arg UNUSED)
{
    struct listen_port *port;

    LL_FOREACH2(lent_ports, port, next_lent) {
        if (port->lent == listener)
            evict_or_pause(port, strerror(errno));
    }
}

struct evconnlistener *listen_lend(struct listen_port *port)
{
    event_del(&port->acceptable);
    port->lent = allocated(
        evconnlistener_new(loop_base(), NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, listen_socket(port)));
    evconnlistener_set_error_cb(port->lent, on_lent_error);
    LL_PREPEND2(lent_ports, port, next_lent);
    return port->lent;
}

struct listen_port *listen_open(const char *address, const struct listen_handler *handler,
                                void *arg, struct error *err)
{
    const int on = 1;
    int fd = address_listen(address, SOCK_STREAM, err);

    if (fd < 0)
        return NULL;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));

    struct listen_port *port = NEW(struct listen_port);
    port->handler = handler;
    port->arg = arg;
    port->address = xstrdup(address);
    port->reopening = timer_new(resume, port);
    event_assign(&port->acceptable, loop_base(), fd, EV_READ | EV_PERSIST, on_acceptable, port);
    resume(port);
    return port;
}

void listen_close(struct listen_port *port)
{
    if (port == NULL)
        return;
    if (port->lent != NULL)
        LL_DELETE2(lent_ports, port, next_lent);
    event_del(&port->acceptable);
    close(listen_socket(port));
    timer_free(port->reopening);
    free(port->address);
    free(port);
}
