#include "base/loop.h"

#include <event2/event.h>
#include <event2/event_struct.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/turns.h"

struct timer {
    struct event event;
    void (*fire)(void *arg);
    void *arg;
};

static struct event_base *base;

static void log_from_libevent(int severity, const char *message)
{
    log_at(severity == EVENT_LOG_ERR ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "libevent: %s", message);
}

struct event_base *loop_base(void)
{
    if (base == NULL) {
        event_set_log_callback(log_from_libevent);
        base = allocated(event_base_new());
    }
    return base;
}

void loop_run(void)
{
    turns_begin();
    do {
        event_base_loop(loop_base(), EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY);
        turn_end();
    } while (!event_base_got_break(base));
}

void loop_stop(void)
{
    event_base_loopbreak(loop_base());
}

void loop_fini(void)
{
    if (base == NULL)
        return;
    /* Closed connections free themselves in a last turn. */
    event_base_loop(base, EVLOOP_NONBLOCK);
    event_base_free(base);
    base = NULL;
}

static void on_timeout(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    const struct timer *timer = arg;

    timer->fire(timer->arg);
}

struct timer *timer_new(void (*fire)(void *arg), void *arg)
{
    struct timer *timer = NEW(struct timer);

    timer->fire = fire;
    timer->arg = arg;
    evtimer_assign(&timer->event, loop_base(), on_timeout, timer);
    return timer;
}

void timer_start(struct timer *timer, int64_t delay_ms)
{
    int64_t delay = MAX(delay_ms, 0);
    struct timeval timeout = { .tv_sec = delay / SECOND, .tv_usec = delay % SECOND * 1000 };

    /* Or a timer started at the end of a long callback would count from its start. */
    event_base_update_cache_time(base);
    evtimer_add(&timer->event, &timeout);
}

void timer_defer(struct timer *timer)
{
    evtimer_del(&timer->event);
    event_active(&timer->event, EV_TIMEOUT, 0);
}

void timer_stop(struct timer *timer)
{
    evtimer_del(&timer->event);
}

bool timer_is_pending(const struct timer *timer)
{
    return evtimer_pending(&timer->event, NULL);
}

void timer_free(struct timer *timer)
{
    if (timer == NULL)
        return;
    evtimer_del(&timer->event);
    free(timer);
}
