/* Entries by key: an array, and an index into it that holds the hashes, so that neither a search
 * nor growth visits other entries. Zeroed means empty. */
#pragma once

#include "store/entry.h"

struct entry_set {
    struct entry **all; /* In the order of insertion, until one is removed. */
    size_t count;
    struct entry_cell *cells;
    size_t cell_count; /* A power of two. */
};

struct entry *entry_set_get(const struct entry_set *set, const char *key);
/* Takes the reference. Returns the entry whose place it takes, or NULL. */
struct entry *entry_set_put(struct entry_set *set, struct entry *entry);
/* Returns the entry that was there, or NULL. */
struct entry *entry_set_remove(struct entry_set *set, const char *key);
/* Leaves NULL in its place in `all`, so nothing may be removed from the set afterwards. */
void entry_set_move_to_end(struct entry_set *set, struct entry *entry);

/* Empties the set: the first releases its entries, and the second leaves them to the caller. */
void entry_set_fini(struct entry_set *set);
void entry_set_forget(struct entry_set *set);
