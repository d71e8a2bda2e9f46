#include "net/lobby.h"

#include <event2/event.h>
#include <poll.h>
#include <unistd.h>
#include <utlist.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/map.h"
#include "net/listen.h"
#include "net/transport.h"

#define MAX_GUESTS 16384
#define MAX_WAITING_HANDSHAKES 16
#define SILENCE_LIMIT (10 * SECOND)
#define PATIENCE_WHEN_FULL SECOND
#define ASK_FOR_ROOM_MS 100

struct guest {
    struct lobby *lobby;
    struct guest *prev, *next;
    struct host *host; /* NULL until it has sent something. */
    struct guest *queue_prev, *queue_next;
    struct event event;
    int64_t arrival;
    char *address;
};

/* One IP address. Hosts take turns, so that the crowd of one delays no other.
 *
 * Newcomers go first, among hosts and within one. If clients were served in order during a storm,
 * each would be about to give up when its turn came, and every handshake would be wasted. */
struct host {
    struct host *prev, *next;
    struct guest *queue; /* Never empty. */
    char *name;
};

struct lobby {
    const struct lobby_handler *handler;
    void *arg;
    struct listen_port *port;
    struct timer *admission;
    struct guest *guests; /* Oldest first. */
    size_t guest_count;
    struct host *turns;
    struct map hosts;
};

static void join_host(struct guest *guest)
{
    struct lobby *lobby = guest->lobby;
    char *name = xstrndup(guest->address, (size_t)(strrchr(guest->address, ':') - guest->address));
    struct host *host = map_get(&lobby->hosts, name);

    if (host == NULL) {
        host = NEW(struct host);
        host->name = xstrdup(name);
        map_put(&lobby->hosts, name, host);
        DL_PREPEND(lobby->turns, host);
    }
    guest->host = host;
    DL_PREPEND2(host->queue, guest, queue_prev, queue_next);
    free(name);
}

static void leave_host(struct guest *guest)
{
    struct host *host = guest->host;

    DL_DELETE2(host->queue, guest, queue_prev, queue_next);
    if (host->queue != NULL)
        return;
    DL_DELETE(guest->lobby->turns, host);
    map_remove(&guest->lobby->hosts, host->name);
    free(host->name);
    free(host);
}

/* Returns the socket. */
static int guest_leave(struct guest *guest)
{
    int fd = event_get_fd(&guest->event);

    event_del(&guest->event);
    if (guest->host != NULL)
        leave_host(guest);
    DL_DELETE(guest->lobby->guests, guest);
    guest->lobby->guest_count--;
    free(guest->address);
    free(guest);
    return fd;
}

static void admit_next(struct lobby *lobby)
{
    struct host *host = lobby->turns;
    char *address = xstrdup(host->queue->address);

    DL_DELETE(lobby->turns, host);
    DL_APPEND(lobby->turns, host);
    lobby->handler->admit(lobby->arg, guest_leave(host->queue), address);
    free(address);
}

static void admit_some(void *arg)
{
    struct lobby *lobby = arg;

    while (lobby->turns != NULL) {
        if (transport_waiting_handshakes() >= MAX_WAITING_HANDSHAKES) {
            timer_start(lobby->admission, 0);
            return;
        }
        if (!lobby->handler->has_room(lobby->arg)) {
            timer_start(lobby->admission, ASK_FOR_ROOM_MS);
            return;
        }
        admit_next(lobby);
    }
}

void lobby_call_next(struct lobby *lobby)
{
    if (lobby->turns != NULL)
        timer_defer(lobby->admission);
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}

static void on_guest_event(evutil_socket_t fd, short what, void *arg)
{
    struct guest *guest = arg;

    if (!(what & EV_READ) || has_hung_up(fd)) {
        close(guest_leave(guest));
    } else if (guest->host == NULL) {
        event_remove_timer(&guest->event);
        join_host(guest);
        lobby_call_next(guest->lobby);
    }
}

static void on_accepted(void *arg, int fd, const struct sockaddr *client)
{
    struct lobby *lobby = arg;
    struct guest *guest = NEW(struct guest);

    guest->lobby = lobby;
    guest->arrival = clock_now();
    guest->address = xstrdup(address_of_socket(client).text);
    DL_APPEND(lobby->guests, guest);
    lobby->guest_count++;
    /* Edge-triggered, since what it sends stays unread. */
    event_assign(&guest->event, loop_base(), fd, EV_READ | EV_ET | EV_PERSIST, on_guest_event,
                 guest);
    event_add(&guest->event, &(struct timeval){ .tv_sec = SILENCE_LIMIT / SECOND });
}

static bool is_full(void *arg)
{
    const struct lobby *lobby = arg;

    return lobby->guest_count >= MAX_GUESTS;
}

static bool evict(void *arg)
{
    struct lobby *lobby = arg;

    if (lobby->guests != NULL && clock_now() - lobby->guests->arrival >= PATIENCE_WHEN_FULL) {
        close(guest_leave(lobby->guests));
        return true;
    }
    return !is_full(lobby) && lobby->handler->evict(lobby->arg);
}

struct lobby *lobby_new(const char *address, const struct lobby_handler *handler, void *arg,
                        struct error *err)
{
    static const struct listen_handler port_handler = { on_accepted, is_full, evict };
    struct lobby *lobby = NEW(struct lobby);

    lobby->handler = handler;
    lobby->arg = arg;
    lobby->admission = timer_new(admit_some, lobby);
    lobby->port = listen_open(address, &port_handler, lobby, err);
    if (lobby->port == NULL) {
        lobby_free(lobby);
        return NULL;
    }
    transport_tune(listen_socket(lobby->port));
    return lobby;
}

int lobby_socket(const struct lobby *lobby)
{
    return listen_socket(lobby->port);
}

void lobby_free(struct lobby *lobby)
{
    struct guest *guest, *next;

    if (lobby == NULL)
        return;
    DL_FOREACH_SAFE(lobby->guests, guest, next)
        close(guest_leave(guest));
    map_fini(&lobby->hosts, NULL);
    listen_close(lobby->port);
    timer_free(lobby->admission);
    free(lobby);
}
