#include "base/turns.h"

#include <inttypes.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"

static struct turn_histogram histogram = {
    .limits_us = { 1000, 5000, 10000, 25000, TURN_LONG_US, 100000, 500000, 2000000 },
};

/* One piece of noted work, timed by the monotonic clock, which takes no system call. */
struct stretch {
    const char *name;
    int64_t start_us, length_us;
};

static struct stretch present, longest;
static int64_t turn_start_us;

static int64_t processor_time_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

void turn_note_work(const char *name)
{
    if (name == present.name)
        return;
    int64_t now = clock_now_us();

    present.length_us = now - present.start_us;
    if (present.name != NULL && present.length_us >= longest.length_us)
        longest = present;
    present = (struct stretch){ .name = name, .start_us = now };
}

void turns_begin(void)
{
    present = longest = (struct stretch){ 0 };
    turn_start_us = processor_time_us();
}

void turn_end(void)
{
    int64_t start_us = turn_start_us;

    turn_note_work(NULL);
    struct stretch culprit = longest;
    turns_begin();

    int64_t length_us = turn_start_us - start_us;
    histogram.count++;
    histogram.total_us += (uint64_t)length_us;
    for (size_t i = 0; i < TURN_BUCKETS; i++)
        histogram.within[i] += length_us <= histogram.limits_us[i];
    if (length_us > TURN_LONG_US)
        log_throttled(LOG_LEVEL_WARN,
                      "the loop was held for %" PRId64 " ms, and all else waited; longest part: %s",
                      length_us / 1000, culprit.name != NULL ? culprit.name : "timers");
}

const struct turn_histogram *turn_histogram(void)
{
    return &histogram;
}
