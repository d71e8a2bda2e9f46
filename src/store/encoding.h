/* Commits as protobuf, for etcd and for the way from a follower to the leader. */
#pragma once

#include "base/arena.h"
#include "store.pb-c.h"
#include "store/store.h"

/* The result is in `arena`, and borrows from the actions. */
NEVER_NULL Stored__Action **actions_encode(struct arena *arena, const struct action *actions,
                                           size_t count);

void commit_pack(struct buffer *out, const struct commit *commit);
/* All of the result is in `arena`. It is for the caller to say whether it is whole. */
MUST_USE bool commit_unpack(struct arena *arena, struct bytes packed, struct commit *commit,
                            struct error *err);
