/* Measured times, in microseconds, and their percentiles. Zeroed means empty. */
#pragma once

#include <jansson.h>

#include "base/base.h"

/* A histogram whose buckets are under 1% wide, so that a run of any length takes the same room. */
struct samples {
    uint64_t *buckets;
    uint64_t count;
    int64_t max;
};

void samples_add(struct samples *samples, int64_t us);
/* The least time that `percent` of the samples do not exceed; 0 if there are none. */
int64_t samples_percentile(const struct samples *samples, unsigned percent);
/* {"P50", "P99", "Max"} in milliseconds, or null if there are no samples. A new reference. */
json_t *samples_json(const struct samples *samples);
void samples_fini(struct samples *samples);
