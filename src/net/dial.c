#include "net/dial.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/loop.h"
#include "net/lookup.h"
#include "net/reset.h"

struct dial {
    void (*done)(void *arg, const struct dial_result *result);
    bool (*allows)(void *arg, const struct sockaddr *target, struct error *err);
    void *arg;
    int64_t deadline;
    struct timer *timer;

    struct lookup *lookup;
    const struct addrinfo *next;
    struct event *connecting;
    struct dial_result result;
};

static void abandon_attempt(struct dial *dial)
{
    if (dial->connecting != NULL)
        event_free(dial->connecting);
    if (dial->result.fd >= 0) {
        /* The other side may have accepted already, and must not take this for a clean end. */
        set_reset_on_close(dial->result.fd, true);
        close(dial->result.fd);
    }
    dial->connecting = NULL;
    dial->result.fd = -1;
}

void dial_cancel(struct dial *dial)
{
    if (dial == NULL)
        return;
    abandon_attempt(dial);
    timer_free(dial->timer);
    lookup_free(dial->lookup);
    free(dial);
}

static void finish(struct dial *dial)
{
    struct dial finished = *dial;

    dial->result.fd = -1;
    dial_cancel(dial);
    finished.done(finished.arg, &finished.result);
}

static void attempt_failed(struct dial *dial, int cause)
{
    abandon_attempt(dial);
    dial->result.refused = cause == ECONNREFUSED;
    error_set(&dial->result.err, ERR_UNAVAILABLE, "cannot connect: %s", strerror(cause));
    timer_start(dial->timer, 0);
}

static void on_connected(evutil_socket_t fd, short what UNUSED, void *arg)
{
    int cause = 0;
    socklen_t len = sizeof(cause);

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &len) != 0)
        cause = errno;
    if (cause != 0)
        attempt_failed(arg, cause);
    else
        finish(arg);
}

static void attempt_next(struct dial *dial)
{
    const struct addrinfo *target = dial->next;

    dial->next = target->ai_next;
    if (dial->allows != NULL && !dial->allows(dial->arg, target->ai_addr, &dial->result.err)) {
        dial->result.refused = false;
        timer_defer(dial->timer);
        return;
    }

    int fd = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    dial->result.fd = fd;
    if (fd < 0 || (connect(fd, target->ai_addr, target->ai_addrlen) != 0 && errno != EINPROGRESS)) {
        attempt_failed(dial, errno);
        return;
    }
    dial->connecting = allocated(event_new(loop_base(), fd, EV_WRITE, on_connected, dial));
    event_add(dial->connecting, NULL);
    /* An address that never answers leaves time for the others. */
    timer_start(dial->timer, (dial->deadline - clock_now()) / (dial->next ? 3 : 1));
}

/* Whatever was being waited for is over. */
static void move_on(void *arg)
{
    struct dial *dial = arg;

    if (dial->connecting != NULL)
        attempt_failed(dial, ETIMEDOUT);
    else if (dial->next != NULL)
        attempt_next(dial);
    else
        finish(dial);
}

static void on_resolved(void *arg, const struct addrinfo *found, const struct error *err)
{
    struct dial *dial = arg;

    dial->next = found;
    dial->result.resolved = found != NULL;
    if (err != NULL)
        dial->result.err = *err;
    move_on(dial);
}

struct dial *
dial_start_guarded(const char *address, int64_t timeout_ms,
                   bool (*allows)(void *arg, const struct sockaddr *target, struct error *err),
                   void (*done)(void *arg, const struct dial_result *result), void *arg)
{
    struct dial *dial = NEW(struct dial);
    struct address parsed;

    dial->done = done;
    dial->allows = allows;
    dial->arg = arg;
    dial->deadline = clock_now() + timeout_ms;
    dial->timer = timer_new(move_on, dial);
    dial->result.fd = -1;
    if (!address_parse(address, &parsed, &dial->result.err)) {
        timer_start(dial->timer, 0);
        return dial;
    }
    error_set(&dial->result.err, ERR_UNAVAILABLE, "cannot resolve the name: no answer in time");
    timer_start(dial->timer, timeout_ms);
    dial->lookup = lookup_start(parsed.host, parsed.port, on_resolved, dial);
    return dial;
}

struct dial *dial_start(const char *address, int64_t timeout_ms,
                        void (*done)(void *arg, const struct dial_result *result), void *arg)
{
    return dial_start_guarded(address, timeout_ms, NULL, done, arg);
}
