/* One scenario's run, from its start to its result. */
#pragma once

#include "bench/stage.h"
#include "bench/usage.h"

struct trial {
    struct stage *stage;
    struct run *run;
    struct fleet *fleet;
    size_t number;  /* Its place in the run. */
    json_t *result; /* A scenario may add fields of its own. */

    /* The scenario fills these, as far as it gets. */
    size_t expected, verified;
    int64_t busy_us; /* The time that throughput is reckoned over. */
    const struct samples *latency;

    struct usage hub_before, own_before, hub, own;
    bool began, ended;
};

/* These bracket the part that is measured. The first resets the fleet's tally; the second counts
 * only the first time. */
void trial_begin(struct trial *trial);
void trial_end(struct trial *trial);

/* Fills the result. `idle_bytes` is what the hub held before it had the peers. */
void trial_report(struct trial *trial, int64_t idle_bytes);
void trial_set_count(struct trial *trial, const char *key, size_t count);

/* Zeros if the hub's process was not named. */
MUST_USE bool hub_usage(const struct bench_options *options, struct usage *usage,
                        struct error *err);
