#include "store/group.h"

#define FULL_ACTIONS ((size_t)4096)
#define FULL_BYTES (4 * MIB)

void group_add(struct group *group, struct batch *batch)
{
    if (batch->step > 1) {
        group->changes = batch->changes;
        batch->changes = (struct entry_set){ 0 };
    }
    for (size_t i = 0; i < batch->changes.count; i++) {
        struct entry *entry = batch->changes.all[i];

        group->bytes += entry->record.value.len;
        entry_release(entry->is_void ? entry : entry_set_put(&group->changes, entry));
    }
    entry_set_forget(&batch->changes);

    group->least_index = MAX(group->least_index, batch->least_index);
    if (batch->tag != 0)
        buffer_append(&group->tags, &batch->tag, sizeof(batch->tag));
}

bool group_is_full(const struct group *group)
{
    return group->changes.count >= FULL_ACTIONS || group->bytes >= FULL_BYTES;
}

/* Each step has an index of its own, so that whoever waits for a change sees every one. */
static void seal_entry(struct group *group, const struct records *records, struct entry *entry)
{
    if (entry == NULL)
        return;

    const struct entry *present = entry_set_get(&records->entries, entry->record.key);
    uint64_t index = MAX(records->index + 1, group->least_index) + entry->record.modify_index - 1;

    if (entry->is_void || (entry->is_removal && present == NULL)) {
        entry_release(entry);
        return;
    }
    entry->record.create_index = present ? present->record.create_index : index;
    entry->record.modify_index = group->commit.index = index;
    group->entries[group->commit.action_count] = entry;
    group->actions[group->commit.action_count++] = entry_action(entry);
}

bool group_seal_some(struct group *group, const struct records *records)
{
    size_t count = group->changes.count, end = MIN(group->sealed + FULL_ACTIONS, count);

    if (group->entries == NULL) {
        group->entries = xreallocarray(NULL, count + 1, sizeof(struct entry *));
        group->actions = xreallocarray(NULL, count + 1, sizeof(struct action));
        group->commit = (struct commit){
            .index = MAX(records->index, group->least_index),
            .actions = group->actions,
            .tags = (const uint64_t *)group->tags.data,
            .tag_count = group->tags.len / sizeof(uint64_t),
        };
    }
    while (group->sealed < end)
        seal_entry(group, records, group->changes.all[group->sealed++]);
    return group->sealed < count;
}

bool group_apply_some(struct group *group, struct records *records)
{
    size_t count = group->commit.action_count, first = group->applied;
    uint64_t index = first < count ? group->actions[first].modify_index : group->commit.index;

    while (group->applied < count && group->actions[group->applied].modify_index == index)
        group->applied++;
    if (index > records->index)
        records_apply(records, group->entries + first, group->applied - first, index,
                      group->applied == count);
    return group->applied < count;
}

void group_fini(struct group *group)
{
    for (size_t i = group->applied; i < group->commit.action_count; i++)
        entry_release(group->entries[i]);
    for (size_t i = group->sealed; i < group->changes.count; i++)
        entry_release(group->changes.all[i]);
    entry_set_forget(&group->changes);
    buffer_fini(&group->tags);
    free(group->entries);
    free(group->actions);
    *group = (struct group){ 0 };
}
