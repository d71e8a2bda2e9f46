/* The inside of a batch, for the write path. */
#pragma once

#include "store/records.h"

struct batch {
    const struct records *records;
    struct write *write;
    struct map changes; /* Entries by key. None is the same as what is present. */
    struct arena scratch;
    struct buffer packed; /* Reused for each value. */
    uint64_t least_index, tag;
    bool postponed;
    bool spoilt; /* By a value that cannot be stored. */
    struct error spoilt_by;
};

/* Drops every action. */
void batch_clear(struct batch *batch);
void batch_fini(struct batch *batch);
