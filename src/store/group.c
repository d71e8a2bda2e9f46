#include "store/group.h"

#define FULL_ACTIONS ((size_t)4096)
#define FULL_BYTES (4 * MIB)

void group_add(struct group *group, struct batch *batch)
{
    bool first = map_count(&group->changes) == 0;
    struct entry *entry;

    MAP_FOREACH(&batch->changes, entry) {
        group->bytes += entry->record.value.len;
        if (!first)
            entry_free(map_put(&group->changes, entry->record.key, entry));
    }
    if (first)
        group->changes = batch->changes;
    else
        map_fini(&batch->changes, NULL);
    batch->changes = (struct map){ 0 };

    group->least_index = MAX(group->least_index, batch->least_index);
    if (batch->tag != 0)
        buffer_append(&group->tags, &batch->tag, sizeof(batch->tag));
}

bool group_is_full(const struct group *group)
{
    return map_count(&group->changes) >= FULL_ACTIONS || group->bytes >= FULL_BYTES;
}

const struct commit *group_seal(struct group *group, const struct records *records)
{
    size_t count = map_count(&group->changes), i = 0;
    uint64_t index = MAX(records->index + (count > 0), group->least_index);
    struct entry *entry;

    group->entries = xcalloc(count + 1, sizeof(struct entry *));
    group->actions = xcalloc(count + 1, sizeof(struct action));
    MAP_FOREACH(&group->changes, entry) {
        const struct entry *present = map_get(&records->entries, entry->record.key);

        entry->record.create_index = present ? present->record.create_index : index;
        entry->record.modify_index = index;
        group->entries[i] = entry;
        group->actions[i++] = entry_action(entry);
    }
    group->commit = (struct commit){
        .index = index,
        .actions = group->actions,
        .action_count = count,
        .tags = (const uint64_t *)group->tags.data,
        .tag_count = group->tags.len / sizeof(uint64_t),
    };
    return &group->commit;
}

void group_apply(struct group *group, struct records *records)
{
    map_fini(&group->changes, NULL);
    if (group->commit.index > records->index)
        records_apply(records, group->entries, group->commit.action_count, group->commit.index);
    group_discard(group);
}

void group_discard(struct group *group)
{
    map_fini(&group->changes, entry_free);
    buffer_fini(&group->tags);
    free(group->entries);
    free(group->actions);
    *group = (struct group){ 0 };
}
