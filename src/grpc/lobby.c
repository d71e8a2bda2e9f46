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
#define SILENCE_LIMIT_WHEN_FULL SECOND
#define RETRY_DELAY 100

struct guest {
    struct lobby *lobby;
    struct guest **list, *prev, *next;
    struct event event;
    int64_t arrival;
    char *address;
};

/* The guests from one IP address that have sent something, oldest first. Never empty. */
struct host {
    struct guest *queue;
    char *name;
};

struct lobby {
    const struct lobby_handler *handler;
    void *arg;
    int fd;
    char *address;
    struct event acceptable;
    struct timer *reopening, *admission;
    struct guest *silent; /* Oldest first. */
    struct map hosts; /* In the order of their turns, so that one host's crowd delays no other. */
    size_t guest_count;
};

static void guest_move(struct guest *guest, struct guest **list)
{
    if (guest->list != NULL)
        DL_DELETE(*guest->list, guest);
    guest->list = list;
    if (list != NULL)
        DL_APPEND(*list, guest);
}

/* Returns the socket. */
static int guest_leave(struct guest *guest)
{
    int fd = event_get_fd(&guest->event);

    event_del(&guest->event);
    guest_move(guest, NULL);
    guest->lobby->guest_count--;
    free(guest->address);
    free(guest);
    return fd;
}

/* A client that gave up while it waited is not worth a handshake. */
static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}

static void enqueue(struct guest *guest)
{
    struct map *hosts = &guest->lobby->hosts;
    char *name = xstrndup(guest->address, (size_t)(strrchr(guest->address, ':') - guest->address));
    struct host *host = map_get(hosts, name);

    if (host == NULL) {
        host = NEW(struct host);
        host->name = xstrdup(name);
        map_put(hosts, name, host);
    }
    guest_move(guest, &host->queue);
    free(name);
}

static void host_free(void *arg)
{
    struct host *host = arg;
    struct guest *guest, *next;

    DL_FOREACH_SAFE(host->queue, guest, next)
        close(guest_leave(guest));
    free(host->name);
    free(host);
}

static void end_turn(struct lobby *lobby, struct host *host)
{
    map_remove(&lobby->hosts, host->name);
    if (host->queue != NULL)
        map_put(&lobby->hosts, host->name, host);
    else
        host_free(host);
}

static bool try_admit(struct lobby *lobby, struct guest *guest)
{
    int fd = event_get_fd(&guest->event);

    if (has_hung_up(fd))
        close(fd);
    else if (lobby->handler->has_room(lobby->arg))
        lobby->handler->admit(lobby->arg, fd, guest->address);
    else
        return false;
    guest_leave(guest);
    return true;
}

static void admit_queued(void *arg)
{
    struct lobby *lobby = arg;
    struct host *host;

    for (int n = 0; (host = map_first(&lobby->hosts)) != NULL; n++) {
        if (n == ACCEPTS_PER_TURN || transport_waiting_handshakes() >= MAX_WAITING_HANDSHAKES) {
            timer_start(lobby->admission, 0);
            return;
        }
        if (!try_admit(lobby, host->queue)) {
            timer_start(lobby->admission, RETRY_DELAY);
            return;
        }
        end_turn(lobby, host);
    }
}

void lobby_call_next(struct lobby *lobby)
{
    if (map_count(&lobby->hosts) > 0)
        timer_defer(lobby->admission);
}

static void on_guest_event(evutil_socket_t fd UNUSED, short what, void *arg)
{
    struct guest *guest = arg;

    if (!(what & EV_READ)) {
        close(guest_leave(guest));
        return;
    }
    enqueue(guest);
    lobby_call_next(guest->lobby);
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
    lobby->guest_count++;
    guest_move(guest, &lobby->silent);
    event_assign(&guest->event, loop_base(), fd, EV_READ, on_guest_event, guest);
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
    if (lobby->silent != NULL && clock_now() - lobby->silent->arrival >= SILENCE_LIMIT_WHEN_FULL) {
        close(guest_leave(lobby->silent));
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
        .admission = timer_new(admit_queued, lobby),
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
    DL_FOREACH_SAFE(lobby->silent, guest, next)
        close(guest_leave(guest));
    map_fini(&lobby->hosts, host_free);
    event_del(&lobby->acceptable);
    close(lobby->fd);
    timer_free(lobby->reopening);
    timer_free(lobby->admission);
    free(lobby->address);
    free(lobby);
}
