#include "timeline.h"

#include <stdio.h>
#include <utlist.h>

#define START_OF_2030 ((int64_t)1893456000 * SECOND)
#define MOST_FIRINGS_AT_ONCE 1000000

struct timer {
    struct timer *prev, *next; /* Pending while prev is set. */
    int64_t due;
    bool deferred;
    void (*fire)(void *arg);
    void *arg;
};

static struct timer *pending;
static int64_t now, wall_offset;
static unsigned short random_state[3];

void time_reset(uint64_t seed)
{
    now = SECOND;
    wall_offset = START_OF_2030;
    seed = (seed + 1) * 0x9e3779b97f4a7c15U; /* So that neighbouring seeds share nothing. */
    for (size_t i = 0; i < ARRAY_LEN(random_state); i++)
        random_state[i] = (unsigned short)(seed >> (16 * (i + 1)));
}

int seeded_bytes(unsigned char *out, int len) __asm__("__wrap_RAND_bytes");

int seeded_bytes(unsigned char *out, int len)
{
    for (int i = 0; i < len; i++)
        out[i] = (unsigned char)(nrand48(random_state) >> 20);
    return 1;
}

int64_t clock_now(void)
{
    return now;
}

int64_t clock_now_us(void)
{
    return now * 1000;
}

int64_t clock_wall(void)
{
    return now + wall_offset;
}

int64_t clock_wall_of(int64_t moment)
{
    return moment + wall_offset;
}

void time_stand_still(int64_t ms)
{
    now += ms;
}

void time_shift_wall(int64_t ms)
{
    wall_offset += ms;
}

struct timer *timer_new(void (*fire)(void *arg), void *arg)
{
    struct timer *timer = NEW(struct timer);

    timer->fire = fire;
    timer->arg = arg;
    return timer;
}

bool timer_is_pending(const struct timer *timer)
{
    return timer->prev != NULL;
}

void timer_stop(struct timer *timer)
{
    if (timer_is_pending(timer))
        DL_DELETE(pending, timer);
    timer->prev = NULL;
}

static int fires_after(const struct timer *a, const struct timer *b)
{
    return a->due > b->due || (a->due == b->due && b->deferred && !a->deferred) ? 1 : -1;
}

static void schedule(struct timer *timer, int64_t due, bool deferred)
{
    timer_stop(timer);
    timer->due = due;
    timer->deferred = deferred;
    DL_INSERT_INORDER(pending, timer, fires_after);
}

void timer_start(struct timer *timer, int64_t delay_ms)
{
    schedule(timer, now + MAX(delay_ms, 0), false);
}

void timer_defer(struct timer *timer)
{
    schedule(timer, now, true);
}

void timer_free(struct timer *timer)
{
    if (timer != NULL)
        timer_stop(timer);
    free(timer);
}

bool time_pass_until(const bool *done, int64_t limit)
{
    int64_t end = now + limit;

    for (long firings = 0; !*done && pending != NULL && pending->due <= end; firings++) {
        struct timer *timer = pending;

        if (timer->due > now)
            firings = 0;
        if (firings > MOST_FIRINGS_AT_ONCE) {
            fputs("the loop spins without time passing\n", stderr);
            abort();
        }
        now = MAX(now, timer->due);
        timer_stop(timer);
        timer->fire(timer->arg);
    }
    if (!*done)
        now = end;
    return *done;
}

void time_pass(int64_t ms)
{
    const bool never = false;

    time_pass_until(&never, ms);
}
