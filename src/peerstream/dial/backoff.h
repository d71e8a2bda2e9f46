/* The pause between rounds of dialing. Zeroed means fresh. */
#pragma once

#include "base/clock.h"
#include "base/id.h"

struct backoff {
    unsigned failures, redirects;
};

/* Somewhere in the last quarter of the step, so that peers that were cut off together spread out.
 */
static inline int64_t backoff_step(unsigned *count, int64_t first, int64_t longest)
{
    int64_t step = MIN(first << MIN(*count, 16U), longest);

    ++*count;
    return step - (int64_t)random_below((uint64_t)step / 4);
}

/* A cluster that redirects is alive and will soon have a leader, so it is asked again sooner. */
static inline int64_t backoff_next(struct backoff *backoff, bool redirected)
{
    return redirected ? backoff_step(&backoff->redirects, 20, SECOND)
                      : backoff_step(&backoff->failures, 100, 30 * SECOND);
}
