/* Takes one write from its `prepare` to a batch that can be committed or forwarded, a small piece
 * at a time. */
#pragma once

#include "store/batch.h"
#include "store/review.h"

struct reviewing {
    const struct db_reviewer *reviewer; /* May be NULL. */
    void *arg;
};

/* Its owner fills in the first four, and zeroes the rest. */
struct preparation {
    const struct write_ops *ops;
    void *arg;
    const struct reviewing *reviewing;
    bool packs; /* For the leader, in place of keeping the actions in the batch. */

    enum {
        STAGE_ROUNDS,
        STAGE_DEFERRED_ROUNDS,
        STAGE_REVIEW,
        STAGE_PACKING,
        STAGE_READY,
    } stage;
    size_t next, end; /* Among the batch's changes. */

    struct batch *batch;
    struct error *refusal; /* If set, the batch is empty. */
    struct buffer remarks, packed_actions;
};

/* With the write's actor entered. Returns whether more is left to do. */
bool preparation_advance(struct preparation *preparation);
void preparation_fini(struct preparation *preparation);
