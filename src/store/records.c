#include "store/records.h"

#include <utlist.h>

struct view {
    const struct table *table;
    void *arg;
    size_t name_len;
    struct view *next;
};

void records_add_table(struct records *records, const struct table *table, void *arg)
{
    struct view *view = NEW(struct view);

    *view = (struct view){ .table = table, .arg = arg, .name_len = strlen(table->name) };
    LL_APPEND(records->views, view);
}

void records_fini(struct records *records)
{
    struct view *view, *next;

    map_fini(&records->entries, entry_free);
    LL_FOREACH_SAFE(records->views, view, next)
        free(view);
}

static const struct view *view_of(const struct records *records, const char *key)
{
    size_t len = strcspn(key, "/");
    const struct view *view;

    LL_FOREACH(records->views, view) {
        if (view->name_len == len && memcmp(view->table->name, key, len) == 0)
            break;
    }
    return view;
}

static struct entry *entry_alloc(const char *key, struct bytes value)
{
    size_t key_size = strlen(key) + 1;
    struct entry *entry = xmalloc(sizeof(*entry) + key_size + value.len);
    char *copy = entry->key_and_value;

    memset(entry, 0, sizeof(*entry));
    entry->record.key = copy;
    entry->record.value = bytes_of(copy + key_size, value.len);
    memcpy(copy, key, key_size);
    if (value.len > 0)
        memcpy(copy + key_size, value.data, value.len);
    return entry;
}

struct entry *entry_new(const struct records *records, const char *key, struct bytes value,
                        struct error *err)
{
    struct entry *entry = entry_alloc(key, value);

    entry->view = view_of(records, key);
    if (entry->view == NULL)
        return entry;
    entry->record.message =
        pb_unpack_stored(&entry->unpacked, entry->view->table->type, entry->record.value, err);
    if (entry->record.message == NULL) {
        error_prefix(err, "record %s", key);
        entry_free(entry);
        return NULL;
    }
    return entry;
}

struct entry *entry_new_removal(const char *key)
{
    struct entry *entry = entry_alloc(key, bytes_of(NULL, 0));

    entry->removal = true;
    return entry;
}

void entry_free(void *entry)
{
    if (entry != NULL)
        arena_fini(&((struct entry *)entry)->unpacked);
    free(entry);
}

struct action entry_action(const struct entry *entry)
{
    const struct record *record = &entry->record;

    if (entry->removal)
        return (struct action){ .kind = ACTION_REMOVE, .key = record->key };
    return (struct action){
        .kind = record->create_index == record->modify_index ? ACTION_CREATE : ACTION_UPDATE,
        .key = record->key,
        .value = record->value,
        .create_index = record->create_index,
        .modify_index = record->modify_index,
    };
}

static void tell_table(const struct entry *old, const struct entry *now)
{
    const struct entry *either = old ? old : now;

    if (either != NULL && either->view != NULL && either->view->table->changed != NULL)
        either->view->table->changed(either->view->arg, old ? &old->record : NULL,
                                     now ? &now->record : NULL);
}

void records_apply(struct records *records, struct entry *const *changes, size_t count,
                   uint64_t index)
{
    struct entry **replaced = xcalloc(count + 1, sizeof(struct entry *));
    const struct view *view;

    records->index = index;
    for (size_t i = 0; i < count; i++) {
        const char *key = changes[i]->record.key;

        replaced[i] = changes[i]->removal ? map_remove(&records->entries, key)
                                          : map_put(&records->entries, key, changes[i]);
    }
    for (size_t i = 0; i < count; i++)
        tell_table(replaced[i], changes[i]->removal ? NULL : changes[i]);
    LL_FOREACH(records->views, view) {
        if (view->table->settled != NULL)
            view->table->settled(view->arg);
    }
    for (size_t i = 0; i < count; i++) {
        entry_free(replaced[i]);
        if (changes[i]->removal)
            entry_free(changes[i]);
    }
    free(replaced);
}

struct changes {
    struct entry **entries;
    size_t count;
};

/* A reload tells the tables only of what differs. */
static bool is_present_already(struct records *records, const struct action *action)
{
    struct entry *present = map_get(&records->entries, action->key);

    if (present == NULL)
        return false;
    present->reloaded = true;
    return present->record.modify_index == action->modify_index &&
           bytes_equal(present->record.value, action->value);
}

static bool add_change(struct records *records, struct changes *changes,
                       const struct action *action, struct error *err)
{
    struct entry *entry = action->kind == ACTION_REMOVE
                              ? entry_new_removal(action->key)
                              : entry_new(records, action->key, action->value, err);

    if (entry == NULL)
        return false;
    entry->record.create_index = action->create_index;
    entry->record.modify_index = action->modify_index;
    changes->entries[changes->count++] = entry;
    return true;
}

static void remove_unmentioned(struct records *records, struct changes *changes)
{
    struct entry *entry;

    MAP_FOREACH(&records->entries, entry) {
        if (!entry->reloaded)
            changes->entries[changes->count++] = entry_new_removal(entry->record.key);
        entry->reloaded = false;
    }
}

bool records_receive(struct records *records, const struct commit *commit, struct error *err)
{
    size_t most = commit->action_count + (commit->whole ? map_count(&records->entries) : 0);
    struct changes changes = { .entries = xcalloc(most + 1, sizeof(struct entry *)) };
    bool ok = true;

    for (size_t i = 0; ok && i < commit->action_count; i++) {
        if (!commit->whole || !is_present_already(records, &commit->actions[i]))
            ok = add_change(records, &changes, &commit->actions[i], err);
    }
    if (commit->whole)
        remove_unmentioned(records, &changes);
    if (ok)
        records_apply(records, changes.entries, changes.count, commit->index);
    for (size_t i = 0; !ok && i < changes.count; i++)
        entry_free(changes.entries[i]);
    free(changes.entries);
    return ok;
}

void records_recall(const struct records *records, struct commit *whole)
{
    struct action *actions = xcalloc(map_count(&records->entries) + 1, sizeof(*actions));
    const struct entry *entry;
    size_t count = 0;

    MAP_FOREACH(&records->entries, entry) {
        actions[count] = entry_action(entry);
        actions[count++].kind = ACTION_CREATE;
    }
    *whole = (struct commit){
        .index = records->index, .whole = true, .actions = actions, .action_count = count
    };
}
