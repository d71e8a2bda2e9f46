#include "store/records.h"

#include <utlist.h>

#include "base/log.h"

void records_init(struct records *records)
{
    *records = (struct records){ .cache = message_cache_new(), .index = STORE_FIRST_INDEX };
}

void records_add_table(struct records *records, const struct table *table, void *arg)
{
    struct added_table *added = NEW(struct added_table);

    *added = (struct added_table){
        .table = table, .arg = arg, .cache = records->cache, .name_len = strlen(table->name)
    };
    LL_APPEND(records->tables, added);
}

void records_fini(struct records *records)
{
    struct added_table *added, *next;

    message_cache_free(records->cache);
    entry_set_fini(&records->entries);
    LL_FOREACH_SAFE(records->tables, added, next)
        free(added);
}

const struct added_table *records_table_of(const struct records *records, const char *key)
{
    size_t len = strcspn(key, "/");
    const struct added_table *added;

    LL_FOREACH(records->tables, added) {
        if (added->name_len == len && memcmp(added->table->name, key, len) == 0)
            break;
    }
    return added;
}

static void tell_table(const struct entry *old, const struct entry *now)
{
    const struct entry *either = old ? old : now;

    if (either != NULL && either->added != NULL && either->added->table->changed != NULL)
        either->added->table->changed(either->added->arg, old ? &old->record : NULL,
                                      now ? &now->record : NULL);
}

static void settle(struct records *records)
{
    const struct added_table *added;

    records->is_loaded = true;
    LL_FOREACH(records->tables, added) {
        if (added->table->settled != NULL)
            added->table->settled(added->arg);
    }
}

static void apply(struct records *records, struct entry *const *changes, size_t count,
                  bool then_settle)
{
    struct entry **replaced = xcalloc(count + 1, sizeof(struct entry *));

    for (size_t i = 0; i < count; i++)
        replaced[i] = changes[i]->is_removal
                          ? entry_set_remove(&records->entries, changes[i]->record.key)
                          : entry_set_put(&records->entries, changes[i]);
    for (size_t i = 0; i < count; i++)
        tell_table(replaced[i], changes[i]->is_removal ? NULL : changes[i]);
    if (then_settle)
        settle(records);
    for (size_t i = 0; i < count; i++) {
        entry_retire(replaced[i]);
        if (changes[i]->is_removal)
            entry_release(changes[i]);
    }
    free(replaced);
}

void records_apply(struct records *records, struct entry *const *changes, size_t count,
                   uint64_t index, bool is_last_step)
{
    records->index = index;
    records->is_between_steps = !is_last_step;
    apply(records, changes, count, true);
}

bool records_can_lose(const struct records *records, const char *key)
{
    const struct added_table *added = records_table_of(records, key);

    if (added == NULL || !added->table->is_expendable)
        return false;
    log_throttled(LOG_LEVEL_WARN, "dropped the damaged record %s, which will be made again", key);
    return true;
}

struct received_changes {
    struct entry **entries;
    size_t count;
};

/* A reload tells the tables only of what differs. */
static bool is_present_already(struct records *records, const struct action *action)
{
    struct entry *present = entry_set_get(&records->entries, action->key);

    if (present == NULL)
        return false;
    present->is_reloaded = true;
    return present->record.modify_index == action->modify_index &&
           bytes_equal(present->record.value, action->value);
}

static bool add_change(struct records *records, struct received_changes *changes,
                       const struct action *action, struct error *err)
{
    const struct added_table *added = records_table_of(records, action->key);
    struct entry *entry = action->kind == ACTION_REMOVE
                              ? entry_new_removal(added, action->key)
                              : entry_new(added, action->key, action->value, err);

    if (entry == NULL && !records_can_lose(records, action->key))
        return failure_in(err, "record %s", action->key);
    if (entry == NULL)
        entry = entry_new_removal(added, action->key);
    entry->record.create_index = action->create_index;
    entry->record.modify_index = action->modify_index;
    changes->entries[changes->count++] = entry;
    return true;
}

static void remove_unmentioned(struct records *records, struct received_changes *changes)
{
    for (size_t i = 0; i < records->entries.count; i++) {
        struct entry *entry = records->entries.all[i];

        if (!entry->is_reloaded)
            changes->entries[changes->count++] = entry_new_removal(entry->added, entry->record.key);
        entry->is_reloaded = false;
    }
}

bool records_receive(struct records *records, const struct commit *commit, struct error *err)
{
    bool is_reload = commit->whole && records->is_loaded;
    bool is_part_of_load = commit->whole && commit->continues;
    size_t most = commit->action_count + (is_reload ? records->entries.count : 0);
    struct received_changes changes = { .entries = xcalloc(most + 1, sizeof(struct entry *)) };
    bool ok = true;

    for (size_t i = 0; ok && i < commit->action_count; i++) {
        if (!is_reload || !is_present_already(records, &commit->actions[i]))
            ok = add_change(records, &changes, &commit->actions[i], err);
    }
    if (is_reload)
        remove_unmentioned(records, &changes);
    if (ok) {
        records->index = commit->index;
        records->is_between_steps = commit->continues;
        apply(records, changes.entries, changes.count, !is_part_of_load);
    }
    for (size_t i = 0; !ok && i < changes.count; i++)
        entry_release(changes.entries[i]);
    free(changes.entries);
    if (is_part_of_load)
        message_cache_empty(records->cache);
    return ok;
}

void records_hold_all(const struct records *records, struct held_records *held)
{
    const struct entry_set *entries = &records->entries;

    *held = (struct held_records){
        .index = records->index,
        .records = xreallocarray(NULL, entries->count + 1, sizeof(struct record *)),
        .count = entries->count,
    };
    for (size_t i = 0; i < entries->count; i++) {
        entries->all[i]->references++;
        held->records[i] = &entries->all[i]->record;
    }
}

const struct record *held_records_next(struct held_records *held)
{
    if (held->taken > 0 && held->taken <= held->count)
        record_release(held->records[held->taken - 1]);
    return held->taken++ < held->count ? held->records[held->taken - 1] : NULL;
}

void held_records_fini(struct held_records *held)
{
    while (held_records_next(held) != NULL) {
    }
    free((void *)held->records);
    *held = (struct held_records){ 0 };
}
