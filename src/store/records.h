/* The db's records in memory, and the apply step that changes them and tells the tables. */
#pragma once

#include "store/entry_set.h"

struct records {
    struct entry_set entries;
    struct added_table *tables;
    struct message_cache *cache;
    uint64_t index;
    bool is_loaded, is_between_steps;
};

void records_init(struct records *records);
void records_add_table(struct records *records, const struct table *table, void *arg);
void records_fini(struct records *records);

/* NULL if nobody added the key's table. */
const struct added_table *records_table_of(const struct records *records, const char *key);

/* Takes the entries, whose keys are distinct, but not their array. */
void records_apply(struct records *records, struct entry *const *changes, size_t count,
                   uint64_t index, bool is_last_step);

/* Applies what came from the store. On failure nothing changes. */
MUST_USE bool records_receive(struct records *records, const struct commit *commit,
                              struct error *err);
/* As store_listener's `damaged`. */
bool records_can_lose(const struct records *records, const char *key);

void records_hold_all(const struct records *records, struct held_records *held);
