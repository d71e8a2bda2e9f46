#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "floor.h"

/* Heartbeats leave in batches this far apart, which spares the floor most of its wake-ups. */
#define TICK_MS 10

struct hub {
    const struct settings *settings;
    SSL_CTX *context;
    int poller, listener, orders;
    SSL **links;
    size_t count;
    int64_t beating_since; /* Zero before the order. */
    uint64_t beats;
};

static void watch(const struct hub *hub, int *fd)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = fd };

    require(epoll_ctl(hub->poller, EPOLL_CTL_ADD, *fd, &event) == 0, "watch a file");
}

static void accept_peers(struct hub *hub)
{
    int fd;

    while ((fd = accept4(hub->listener, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        require(hub->count < hub->settings->peers, "take more peers than were announced");
        hub->links[hub->count++] = link_new(hub->context, hub->poller, fd);
    }
}

static void serve(SSL *link)
{
    if (SSL_is_init_finished(link)) {
        while (link_receive(link) != 0 && SSL_has_pending(link))
            continue;
    } else if (link_handshake(link)) {
        link_send(link, WELCOME, HEARTBEAT_SIZE);
    }
}

static bool obey(struct hub *hub)
{
    char order;

    if (read(hub->orders, &order, 1) != 1)
        return false;
    if (order == HEARTBEAT)
        hub->beating_since = clock_now();
    for (size_t i = 0; order == UPDATE && i < hub->count; i++)
        link_send(hub->links[i], UPDATE, hub->settings->update_size);
    return true;
}

/* Sends the heartbeats that are due, and returns the milliseconds until the next batch. */
static int beat(struct hub *hub)
{
    if (hub->beating_since == 0)
        return -1;
    int64_t elapsed = clock_now() - hub->beating_since;
    uint64_t due = (uint64_t)(elapsed - elapsed % TICK_MS) * hub->count /
                   (uint64_t)hub->settings->heartbeat_interval_ms;

    for (; hub->beats < due; hub->beats++)
        link_send(hub->links[hub->beats % hub->count], HEARTBEAT, HEARTBEAT_SIZE);
    return (int)(TICK_MS - elapsed % TICK_MS);
}

static bool turn(struct hub *hub)
{
    struct epoll_event events[256];
    int count = epoll_wait(hub->poller, events, ARRAY_LEN(events), beat(hub));

    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;

        if (source == &hub->listener)
            accept_peers(hub);
        else if (source != &hub->orders)
            serve(source);
        else if (!obey(hub))
            return false;
    }
    return true;
}

void hub_run(const struct settings *settings, int listener, int orders, int ready)
{
    struct hub hub = {
        .settings = settings,
        .context = link_context(settings, true),
        .poller = epoll_create1(0),
        .listener = listener,
        .orders = orders,
        .links = xcalloc(settings->peers, sizeof(SSL *)),
    };

    watch(&hub, &hub.listener);
    watch(&hub, &hub.orders);
    require(write(ready, "", 1) == 1, "report to the peers' process");
    while (turn(&hub))
        continue;
    free(hub.links);
}
