/* How long each turn of the loop holds it, in processor time, and which work was to blame. */
#pragma once

#include "base/base.h"

#define TURN_LONG_US 50000
#define TURN_BUCKETS 8

struct turn_histogram {
    int64_t limits_us[TURN_BUCKETS]; /* Rising. */
    uint64_t within[TURN_BUCKETS];   /* Turns no longer than that limit. */
    uint64_t count, total_us;
};

/* Says what the loop does from now until the next note or the end of the turn. `name` must outlive
 * the turn, as a literal does. Noting the same pointer again is free. */
void turn_note_work(const char *name);

/* For the loop: starts the measuring, and ends one turn and begins the next. */
void turns_begin(void);
void turn_end(void);

const struct turn_histogram *turn_histogram(void);
