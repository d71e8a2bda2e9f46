/* The db's records in memory, and the apply step that changes them and tells the tables. */
#pragma once

#include "base/map.h"
#include "store/db.h"
#include "store/store.h"

/* A record that is present, or a change that is on its way to being applied. */
struct entry {
    struct record record;
    struct arena unpacked;
    const struct view *view; /* NULL if nobody added its table. */
    bool removal;
    bool reloaded; /* Marks what a whole commit has mentioned so far. */
    char key_and_value[];
};

/* Zeroed means empty. */
struct records {
    struct map entries;
    struct view *views;
    uint64_t index;
};

void records_add_table(struct records *records, const struct table *table, void *arg);
void records_fini(struct records *records);

/* Both copy their arguments. The first fails if the value is not of its table's type. */
MUST_USE struct entry *entry_new(const struct records *records, const char *key, struct bytes value,
                                 struct error *err);
NEVER_NULL struct entry *entry_new_removal(const char *key);
void entry_free(void *entry); /* Accepts NULL. */

/* The action that would make this change. It borrows from the entry. */
struct action entry_action(const struct entry *entry);

/* Takes the entries, whose keys are distinct, but not their array. */
void records_apply(struct records *records, struct entry *const *changes, size_t count,
                   uint64_t index);

/* Applies what came from the store. On failure nothing changes. */
MUST_USE bool records_receive(struct records *records, const struct commit *commit,
                              struct error *err);

/* As store_listener's `recall`. */
void records_recall(const struct records *records, struct commit *whole);
