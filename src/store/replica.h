/* What a cluster needs of the db beyond db.h: to say who commits, and to carry a follower's writes
 * to the leader. */
#pragma once

#include "store/db.h"
#include "store/store.h"

/* What becomes of a write whose turn has come. A db on a shared store starts out waiting. */
enum db_role {
    DB_WAITS,   /* It stays queued: a leader is expected soon. */
    DB_REFUSES, /* It fails with ERR_UNAVAILABLE. */
    DB_FOLLOWS, /* It is prepared here and forwarded. */
    DB_LEADS,   /* It is prepared and committed here. */
    DB_YIELDS,  /* It stays queued while the lead is passed on. */
};

/* When the db stops leading or yielding, the writes submitted until then fail rather than go to the
 * next leader, where they could undo newer work. */
void db_set_role(struct db *db, enum db_role role);

/* Says why there is no leader, if that is known, or else NULL. It is borrowed, and stands in for
 * `usual` in each refusal. */
void db_blame(struct db *db, const struct error *cause);
const struct error *db_why_leaderless(const struct db *db, const struct error *usual);

/* A write that has been handed out. It keeps its scope until one of the two calls below. */
struct write;

/* Ends it with `err`, or if that is NULL, as its `prepare` decided. */
void write_finish(struct write *write, const struct error *err);
/* Has it prepared again. */
void write_retry(struct write *write);

/* What a follower decided on its own records. A refusal has no actions. */
struct proposal {
    struct scope scope;
    uint64_t base_index;           /* Of the records that it read. */
    uint64_t least_index;          /* From batch_raise_index(). */
    struct buffer *packed_actions; /* As PROPOSAL_ACTIONS. The forwarder may take them. */
    size_t action_count;
};

struct db_forwarder {
    /* The proposal is borrowed for the call. Only a few dozen writes are out at a time. */
    void (*forward)(void *arg, struct write *write, const struct proposal *proposal);
    /* What the store received has been applied, and has settled. */
    void (*applied)(void *arg, const struct commit *commit);
};

void db_set_forwarder(struct db *db, const struct db_forwarder *forwarder, void *arg);

/* For the leader's `prepare` of a forwarded write. */

/* The commit will carry this tag, which is not zero. */
void batch_tag(struct batch *batch, uint64_t tag);
/* Drops the batch and hands the write out. If the db closes meanwhile, its `done` is called. */
NEVER_NULL struct write *batch_postpone(struct batch *batch);
