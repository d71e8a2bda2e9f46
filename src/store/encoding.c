#include "store/encoding.h"

#include "base/pb.h"

_Static_assert((int)ACTION_CREATE == (int)STORED__ACTION__KIND__KIND_CREATE &&
                   (int)ACTION_UPDATE == (int)STORED__ACTION__KIND__KIND_UPDATE &&
                   (int)ACTION_REMOVE == (int)STORED__ACTION__KIND__KIND_REMOVE,
               "the kinds are converted by a cast");

Stored__Action **actions_encode(struct arena *arena, const struct action *actions, size_t count)
{
    Stored__Action **encoded = ARENA_ARRAY(arena, Stored__Action *, count);

    for (size_t i = 0; i < count; i++) {
        Stored__Action *action = encoded[i] = ARENA_NEW(arena, Stored__Action);

        stored__action__init(action);
        action->kind = (Stored__Action__Kind)actions[i].kind;
        action->key = (char *)actions[i].key;
        action->value = pb_binary(actions[i].value);
        action->create_index = actions[i].create_index;
        action->modify_index = actions[i].modify_index;
    }
    return encoded;
}

void commit_pack(struct buffer *out, const struct commit *commit)
{
    Stored__Commit message = STORED__COMMIT__INIT;
    struct arena arena = { 0 };

    message.index = commit->index;
    message.actions = actions_encode(&arena, commit->actions, commit->action_count);
    message.n_actions = commit->action_count;
    message.tags = (uint64_t *)commit->tags;
    message.n_tags = commit->tag_count;
    pb_pack(out, &message);
    arena_fini(&arena);
}

bool commit_unpack(struct arena *arena, struct bytes packed, struct commit *commit,
                   struct error *err)
{
    const Stored__Commit *message =
        pb_unpack_stored(arena, &stored__commit__descriptor, packed, err);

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
