/* The batches that share one commit. Zeroed means empty. */
#pragma once

#include "store/batch.h"

struct group {
    struct entry_set changes;
    struct buffer tags;
    size_t bytes;
    uint64_t least_index;

    /* Sealing moves the changes here, and applying takes them. */
    struct entry **entries;
    struct action *actions;
    size_t sealed, applied;
    struct commit commit;
};

/* Takes the batch's actions. One with several steps must be the only one. */
void group_add(struct group *group, struct batch *batch);
/* It is large enough that adding more would only delay those in it. */
bool group_is_full(const struct group *group);

/* Both do a bounded part of their work, and return whether more is left. The first makes `commit`,
 * whose index is the present one if it changes nothing. */
bool group_seal_some(struct group *group, const struct records *records);
bool group_apply_some(struct group *group, struct records *records);

/* At any stage. */
void group_fini(struct group *group);
