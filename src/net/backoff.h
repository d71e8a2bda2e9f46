/* The pause before something that failed is tried again. */
#pragma once

#include "base/clock.h"
#include "base/id.h"

/* Zeroed means fresh; zero it again after a success. */
struct backoff {
    unsigned failures;
};

/* Doubles from `first` to `longest`. It falls somewhere in the last quarter of that step, so that
 * those who failed together spread out. */
static inline int64_t backoff_next(struct backoff *backoff, int64_t first, int64_t longest)
{
    int64_t step = MIN(first << MIN(backoff->failures, 16U), longest);

    backoff->failures++;
    return step - (int64_t)random_below((uint64_t)MAX(step / 4, 1));
}
