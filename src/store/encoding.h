/* Commits as protobuf, for etcd and for the way from a follower to the leader. A message may be
 * written and read a few fields at a time, since any run of its fields is a message too. */
#pragma once

#include "base/arena.h"
#include "store.pb-c.h"
#include "store/store.h"

/* The field that holds the actions in a stored.Commit and in a cluster.Proposal. */
enum actions_field {
    COMMIT_ACTIONS = 2,
    PROPOSAL_ACTIONS = 6,
};

void action_pack(struct buffer *out, enum actions_field field, const struct action *action);
/* Appends the actions, and then the rest. */
void commit_pack(struct buffer *out, const struct commit *commit);
/* All of the result is in `arena`. It is for the caller to say whether it is whole. */
MUST_USE bool commit_unpack(struct arena *arena, struct bytes packed, struct commit *commit,
                            struct error *err);

/* Takes fields off the front of `packed`, up to the first action of the next step. */
struct bytes step_take(struct bytes *packed, enum actions_field field);
