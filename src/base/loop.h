/* The process's one event loop, which owns all state, and its timers. Simulations link their own
 * in place of loop.c. */
#pragma once

#include "base/base.h"

struct event_base;

/* Made at its first use. */
struct event_base *loop_base(void);

/* Runs until loop_stop(). */
void loop_run(void);
void loop_stop(void);
/* Once every event is freed. */
void loop_fini(void);

struct timer;

NEVER_NULL struct timer *timer_new(void (*fire)(void *arg), void *arg);
/* Fires once, replacing an earlier start. A delay of zero or less fires after the loop has next
 * polled its sockets, so work that is cut into slices this way starves nothing. */
void timer_start(struct timer *timer, int64_t delay_ms);
/* Fires later in this turn of the loop, once the present callback has returned. */
void timer_defer(struct timer *timer);
void timer_stop(struct timer *timer);
bool timer_is_pending(const struct timer *timer);
/* Accepts NULL, and may be called while the timer fires. */
void timer_free(struct timer *timer);
