#include "grpc/lobby.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/map.h"
#include "grpc/transport.h"

#define MAX_GUESTS 16384
#define ACCEPTS_PER_TURN 128
#define MAX_WAITING_HANDSHAKES 16
#define SPARE_DESCRIPTORS 128 /* Left for the store, the API and our own dials. */
#define SILENCE_LIMIT (10 * SECOND)
#define PATIENCE_WHEN_FULL SECOND
#define RETRY_DELAY 100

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
    int fd;
    char *address;
    struct event acceptable;
    struct timer *reopening, *admission;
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
            timer_start(lobby->admission, RETRY_DELAY);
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

static bool accept_guest(struct lobby *lobby)
{
    struct sockaddr_storage address;
    socklen_t len = sizeof(address);
    int fd = accept4(lobby->fd, (struct sockaddr *)&address, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return false;

    struct guest *guest = NEW(struct guest);
    guest->lobby = lobby;
    guest->arrival = clock_now();
    guest->address = xstrdup(address_of_socket((struct sockaddr *)&address).text);
    DL_APPEND(lobby->guests, guest);
    lobby->guest_count++;
    /* Edge-triggered, since what it sends stays unread. */
    event_assign(&guest->event, loop_base(), fd, EV_READ | EV_ET | EV_PERSIST, on_guest_event,
                 guest);
    event_add(&guest->event, &(struct timeval){ .tv_sec = SILENCE_LIMIT / SECOND });
    return true;
}

/* The lowest free descriptor is handed out first, so its number tells how many are in use. */
static bool has_spare_descriptors(const struct lobby *lobby)
{
    struct rlimit limit;
    int lowest = fcntl(lobby->fd, F_DUPFD_CLOEXEC, 0);

    if (lowest < 0)
        return false;
    close(lowest);
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
           (rlim_t)lowest < limit.rlim_cur - MIN(limit.rlim_cur / 4, SPARE_DESCRIPTORS);
}

static bool make_room(struct lobby *lobby)
{
    if (lobby->guests != NULL && clock_now() - lobby->guests->arrival >= PATIENCE_WHEN_FULL) {
        close(guest_leave(lobby->guests));
        return true;
    }
    return lobby->guest_count < MAX_GUESTS && lobby->handler->evict(lobby->arg);
}

/* Clients wait in the kernel's queue meanwhile. */
static void stop_accepting(struct lobby *lobby, const char *cause)
{
    log_throttled(LOG_LEVEL_WARN, "new connections to %s have to wait: %s", lobby->address, cause);
    event_del(&lobby->acceptable);
    timer_start(lobby->reopening, RETRY_DELAY);
}

static void resume_accepting(void *arg)
{
    struct lobby *lobby = arg;

    event_add(&lobby->acceptable, NULL);
}

static void on_acceptable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct lobby *lobby = arg;

    for (int n = 0; n < ACCEPTS_PER_TURN; n++) {
        bool is_crowded = lobby->guest_count >= MAX_GUESTS;
        if (is_crowded || !has_spare_descriptors(lobby)) {
            /* Only in the first round is someone known to be waiting. */
            if (n == 0 && !make_room(lobby))
                stop_accepting(lobby, is_crowded ? "too many are waiting already"
                                                 : "few file descriptors are left; raise the "
                                                   "open-file limit if the load is real");
            return;
        }
        if (!accept_guest(lobby)) {
            if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
                stop_accepting(lobby, strerror(errno));
            return;
        }
    }
}

struct lobby *lobby_new(const char *address, const struct lobby_handler *handler, void *arg,
                        struct error *err)
{
    int fd = address_listen(address, SOCK_STREAM, err);

    if (fd < 0)
        return NULL;
    transport_tune(fd);

    struct lobby *lobby = NEW(struct lobby);
    *lobby = (struct lobby){
        .handler = handler,
        .arg = arg,
        .fd = fd,
        .address = xstrdup(address),
        .reopening = timer_new(resume_accepting, lobby),
        .admission = timer_new(admit_some, lobby),
    };
    event_assign(&lobby->acceptable, loop_base(), fd, EV_READ | EV_PERSIST, on_acceptable, lobby);
    resume_accepting(lobby);
    return lobby;
}

void lobby_free(struct lobby *lobby)
{
    struct guest *guest, *next;

    if (lobby == NULL)
        return;
    DL_FOREACH_SAFE(lobby->guests, guest, next)
        close(guest_leave(guest));
    map_fini(&lobby->hosts, NULL);
    event_del(&lobby->acceptable);
    close(lobby->fd);
    timer_free(lobby->reopening);
    timer_free(lobby->admission);
    free(lobby->address);
    free(lobby);
}
