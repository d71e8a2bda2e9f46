/* Running the real loop from a test. Include it after cmocka.h. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"
#include "base/loop.h"

static inline void turn_loop(void)
{
    event_base_loopexit(loop_base(), &(struct timeval){ .tv_usec = 1000 });
    event_base_dispatch(loop_base());
}

#define TURN_UNTIL(condition)                                                                      \
    for (int64_t limit_ = clock_now() + MINUTE; !(condition); turn_loop()) {                       \
        if (clock_now() > limit_)                                                                  \
            fail_msg("still not %s", #condition);                                                  \
    }

/* For showing that something does not happen. */
static inline void turn_awhile(void)
{
    for (int i = 0; i < 50; i++)
        turn_loop();
}
