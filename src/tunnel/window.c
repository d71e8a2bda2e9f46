#include "tunnel/window.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "tunnel/byte_queue.h"

/* On a short link, waking the two processes takes longer than a PING on an idle one. */
#define LEAST_ROUND_TRIP_US 500

static void count(struct window *window)
{
    struct flow_budget *budget = window->budget;

    window->was_used = true;
    if (window->prev != NULL)
        return;
    if (!timer_is_pending(budget->sweep))
        timer_start(budget->sweep, SECOND);
    DL_APPEND(budget->counted, window);
    budget->promised += window->size;
    window->share->promised += window->size;
}

static void uncount(struct window *window)
{
    if (window->prev == NULL)
        return;
    DL_DELETE(window->budget->counted, window);
    window->prev = NULL;
    window->budget->promised -= window->size;
    window->share->promised -= window->size;
}

void flow_budget_sweep(struct flow_budget *budget)
{
    struct window *window, *next;

    DL_FOREACH_SAFE(budget->counted, window, next) {
        if (!window->was_used && window->held == 0)
            uncount(window);
        window->was_used = false;
    }
    if (budget->counted != NULL)
        timer_start(budget->sweep, SECOND);
}

static void on_sweep(void *budget)
{
    flow_budget_sweep(budget);
    byte_queue_free_spares();
}

void flow_budget_init(struct flow_budget *budget, size_t limit)
{
    *budget = (struct flow_budget){ .limit = limit, .sweep = timer_new(on_sweep, budget) };
}

void flow_budget_fini(struct flow_budget *budget)
{
    timer_free(budget->sweep);
    byte_queue_free_spares();
}

static bool is_greedier(const struct window *a, const struct window *b)
{
    return a->share != b->share ? a->share->promised > b->share->promised : a->held > b->held;
}

struct window *flow_budget_overdrawn_by(const struct flow_budget *budget)
{
    struct window *window, *worst = NULL;

    if (budget->held <= budget->limit)
        return NULL;
    DL_FOREACH(budget->counted, window) {
        if (window->held > 0 && (worst == NULL || is_greedier(window, worst)))
            worst = window;
    }
    return worst;
}

void window_init(struct window *window, struct flow_budget *budget, struct budget_share *share)
{
    *window = (struct window){ .budget = budget, .share = share, .size = WINDOW_LEAST };
    share->windows++;
}

void window_fini(struct window *window)
{
    if (window->budget == NULL)
        return;
    window->budget->held -= window->held;
    window->share->windows--;
    uncount(window);
    *window = (struct window){ 0 };
}

void window_hold(struct window *window, size_t held)
{
    count(window);
    window->budget->held += held - window->held;
    window->held = (uint32_t)held;
}

/* Returns what is owed, with the change of size. */
static uint32_t settle(struct window *window, uint32_t size)
{
    uint32_t credit = window->owed + size - window->size;

    window->budget->promised += (size_t)size - window->size;
    window->share->promised += (size_t)size - window->size;
    window->size = size;
    window->owed = 0;
    return credit;
}

/* A third goes out on trust. The rest is for the least windows, and for readers that do read. */
static uint32_t size_on_trust(const struct window *window)
{
    const struct flow_budget *budget = window->budget;
    bool is_ample = budget->promised + WINDOW_USUAL <= budget->limit / 3;

    return is_ample ? MAX(window->size, WINDOW_USUAL) : window->size;
}

uint32_t window_open(struct window *window)
{
    count(window);
    return settle(window, size_on_trust(window));
}

/* Whether half the window has gone within two round trips, so that it is what limits the flow. */
static bool ran_a_fast_lap(struct window *window, int64_t round_trip_us)
{
    window->lap_bytes += window->owed;
    if (window->lap_bytes < window->size / 2)
        return false;

    int64_t start = window->lap_start_us;
    window->lap_start_us = clock_now_us();
    window->lap_bytes = 0;
    return window->lap_start_us - start <= 2 * MAX(round_trip_us, LEAST_ROUND_TRIP_US);
}

/* No flow takes more than an eighth of what is left, and no peer's large windows more than half. */
static bool may_double(const struct window *window)
{
    const struct flow_budget *budget = window->budget;
    size_t left = budget->limit - MIN(budget->promised, budget->limit);

    return window->passed >= PROOF_OF_A_READER && window->held <= window->size / 4 &&
           window->size <= MIN(left / 8, WINDOW_MOST / 2) &&
           (window->size < WINDOW_USUAL || window->share->promised + window->size <= left);
}

static uint32_t next_size(struct window *window, int64_t round_trip_us)
{
    bool is_tight = window->budget->promised > window->budget->limit / 4 * 3;
    uint32_t floor = is_tight ? WINDOW_LEAST : WINDOW_USUAL;

    if (ran_a_fast_lap(window, round_trip_us) && may_double(window))
        return window->size * 2;
    /* The reader is the slower one, so a smaller window loses nothing. */
    if (window->held > window->size / 2 && window->size > floor)
        return MAX(window->size - MIN(window->owed, window->size), floor);
    return size_on_trust(window);
}

uint32_t window_pass(struct window *window, size_t len, int64_t round_trip_us)
{
    count(window);
    window->passed += len;
    window->owed += (uint32_t)len;
    /* nghttp2 would wait for half, which halves the speed of a long link. */
    if (window->owed < window->size / 8)
        return 0;
    return settle(window, next_size(window, round_trip_us));
}
