#include "base/clock.h"

#include <time.h>

static int64_t microseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_us(void)
{
    return microseconds(CLOCK_MONOTONIC);
}

int64_t clock_now(void)
{
    return clock_now_us() / 1000;
}

int64_t clock_wall(void)
{
    return microseconds(CLOCK_REALTIME) / 1000;
}

int64_t clock_wall_of(int64_t moment)
{
    /* The two clocks are not read at one instant. Keeping the offset until the date is really set
     * gives the same answer for the same moment. */
    static int64_t offset;
    int64_t measured = clock_wall() - clock_now();

    if (llabs(measured - offset) > SECOND / 2)
        offset = measured;
    return moment + offset;
}
