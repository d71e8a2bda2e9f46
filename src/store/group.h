/* The batches that share one commit. Zeroed means empty. */
#pragma once

#include "store/batch.h"

struct group {
    struct map changes;
    struct buffer tags;
    size_t bytes;
    uint64_t least_index;
    /* Once sealed: */
    struct entry **entries;
    struct action *actions;
    struct commit commit;
};

/* Takes the batch's actions. */
void group_add(struct group *group, struct batch *batch);
/* It is large enough that adding more would only delay those in it. */
bool group_is_full(const struct group *group);
/* Gives it its index, which is the present one if it changes nothing. */
const struct commit *group_seal(struct group *group, const struct records *records);
/* For a sealed group, which is empty afterwards. */
void group_apply(struct group *group, struct records *records);
void group_discard(struct group *group);
