/* A record as the db holds it: counted, in one allocation, with its message. */
#pragma once

#include "store/db.h"
#include "store/store.h"

/* A table as it was added to one db. */
struct added_table {
    const struct table *table;
    void *arg;
    struct message_cache *cache;
    size_t name_len;
    struct added_table *next;
};

/* A record that is present, or a change that is on its way to being applied. */
struct entry {
    struct record record;
    const struct added_table *added; /* NULL if nobody added its table. */
    uint32_t references : 28;
    bool is_removal : 1;
    bool is_void : 1;     /* A change that leaves the record as it is. */
    bool is_reloaded : 1; /* Marks what a whole commit has mentioned so far. */
    bool is_retired : 1;
    char key_and_value[];
};

/* Both copy their arguments, and give one reference. The first fails if the value is not of its
 * table's type. */
MUST_USE struct entry *entry_new(const struct added_table *added, const char *key,
                                 struct bytes value, struct error *err);
NEVER_NULL struct entry *entry_new_removal(const struct added_table *added, const char *key);
/* Both give up a reference, and accept NULL. The second is for one that was present until now. */
void entry_release(struct entry *entry);
void entry_retire(struct entry *entry);
/* Of the retired entries that are still held. */
size_t entries_retired_bytes(void);

/* The action that would make this change. It borrows from the entry. */
struct action entry_action(const struct entry *entry);

/* The messages of tables that stay packed. It is emptied between two turns. */
NEVER_NULL struct message_cache *message_cache_new(void);
void message_cache_empty(struct message_cache *cache);
void message_cache_free(struct message_cache *cache);
