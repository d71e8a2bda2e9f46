/* The two clocks, in milliseconds. Simulations link their own in place of clock.c. */
#pragma once

#include "base/base.h"

#define SECOND ((int64_t)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

/* Monotonic and above zero. Every timeout uses it, so that setting the date breaks nothing. */
int64_t clock_now(void);
/* The same clock in microseconds, for measuring. */
int64_t clock_now_us(void);
/* Since 1970: for what is stored or shown. */
int64_t clock_wall(void);

/* The date at which clock_now() read, or will read, `moment`. */
int64_t clock_wall_of(int64_t moment);
