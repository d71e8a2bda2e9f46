#include "store/encoding.h"

#include "base/pb.h"

_Static_assert((int)ACTION_CREATE == (int)STORED__ACTION__KIND__KIND_CREATE &&
                   (int)ACTION_UPDATE == (int)STORED__ACTION__KIND__KIND_UPDATE &&
                   (int)ACTION_REMOVE == (int)STORED__ACTION__KIND__KIND_REMOVE,
               "the kinds are converted by a cast");

enum {
    ACTION_MODIFY_INDEX = 5
};

void action_pack(struct buffer *out, enum actions_field field, const struct action *action)
{
    Stored__Action message = STORED__ACTION__INIT;

    message.kind = (Stored__Action__Kind)action->kind;
    message.key = (char *)action->key;
    message.value = pb_binary(action->value);
    message.create_index = action->create_index;
    message.modify_index = action->modify_index;
    pb_put_prefix(out, field, stored__action__get_packed_size(&message));
    pb_pack(out, &message);
}

void commit_pack(struct buffer *out, const struct commit *commit)
{
    Stored__Commit rest = STORED__COMMIT__INIT;

    for (size_t i = 0; i < commit->action_count; i++)
        action_pack(out, COMMIT_ACTIONS, &commit->actions[i]);
    rest.index = commit->index;
    rest.tags = (uint64_t *)commit->tags;
    rest.n_tags = commit->tag_count;
    pb_pack(out, &rest);
}

bool commit_unpack(struct arena *arena, struct bytes packed, struct commit *commit,
                   struct error *err)
{
    const Stored__Commit *message =
        pb_unpack_unbounded(arena, &stored__commit__descriptor, packed, err);

    if (message == NULL)
        return false;
    struct action *actions = ARENA_ARRAY(arena, struct action, message->n_actions);
    for (size_t i = 0; i < message->n_actions; i++) {
        const Stored__Action *action = message->actions[i];

        actions[i] = (struct action){
            .kind = (enum action_kind)action->kind,
            .key = action->key,
            .value = pb_bytes(action->value),
            .create_index = action->create_index,
            .modify_index = action->modify_index,
        };
    }
    *commit = (struct commit){
        .index = message->index,
        .actions = actions,
        .action_count = message->n_actions,
        .tags = message->tags,
        .tag_count = message->n_tags,
    };
    return true;
}

static uint64_t step_of(struct bytes action)
{
    for (struct pb_field field; pb_take_field(&action, &field);) {
        if (field.number == ACTION_MODIFY_INDEX)
            return field.varint;
    }
    return 0;
}

/* An earlier release gives a removal no index. What cannot be read is left for unpacking to find.
 */
struct bytes step_take(struct bytes *packed, enum actions_field field)
{
    struct bytes all = *packed, ahead = *packed;
    uint64_t step = 0;

    for (struct pb_field next; pb_take_field(&ahead, &next); *packed = ahead) {
        uint64_t its = next.number == (uint32_t)field ? step_of(next.value) : 0;

        if (step != 0 && its != 0 && its != step)
            return bytes_of(all.data, all.len - packed->len);
        step = MAX(step, its);
    }
    packed->len = 0;
    return all;
}
