/* The inside of a batch, for the write path. */
#pragma once

#include "store/records.h"

struct batch {
    const struct records *records;
    struct write *write;
    bool keeps_voids; /* For the judge of a limited token. */

    /* Until they are sealed, each has the number of its step as its `modify_index`. With
     * several steps, some places may be empty. */
    struct entry_set changes;
    size_t count; /* Of those that are not void. */
    uint64_t step;
    size_t step_began_at, round;

    struct deferred_rounds *deferred;
    struct arena scratch;
    struct buffer packed; /* Reused for each value. */
    uint64_t base_index, least_index, tag;
    bool continues, postponed, vouched_for;
    bool spoilt; /* By a value that cannot be stored. */
    struct error spoilt_by;
};

NEVER_NULL struct batch *batch_new(const struct records *records, struct write *write);
/* Runs one of the rounds from batch_defer(), of which there is one. */
void batch_run_deferred(struct batch *batch);
/* Between two calls of `prepare`. */
void batch_next_round(struct batch *batch);
/* Drops every action. */
void batch_clear(struct batch *batch);
void batch_free(struct batch *batch); /* Accepts NULL. */
