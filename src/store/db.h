/* Every durable record, held in memory, and the one path by which they change:
 *
 *   submit -> prepare a batch -> commit to the store -> apply to the tables -> settle -> done
 *
 * Loading at start, following a leader and restoring all use the same apply step. */
#pragma once

#include "base/pb.h"

struct db;
struct store;

/* Never changed: a write replaces the whole record. */
struct record {
    const char *key;
    struct bytes value;
    const void *message; /* The value, unpacked as its table's type. */
    uint64_t create_index, modify_index;
};

/* A key is its table's name and then any parts, joined by '/', with '/' and '%' escaped within a
 * part. The caller frees it. */
#define DB_KEY(...) db_key((const char *const[]){ __VA_ARGS__, NULL })
NEVER_NULL char *db_key(const char *const *parts);

/* Tables whose names begin with this say who is a member of one cluster. Their records are not
 * saved in snapshots, and a restore leaves them alone. */
#define DB_MEMBERSHIP_PREFIX "cluster."
bool db_key_is_membership(const char *key);

/* How a module keeps its own view of one kind of record. */
struct table {
    const char *name;
    const ProtobufCMessageDescriptor *type;
    /* `old` is NULL for a new record and `now` for a removed one. `now` stays valid until it has
     * been `old` and that commit has settled. Records come in no particular order. May be NULL. */
    void (*changed)(void *arg, const struct record *old, const struct record *now);
    /* Every table has seen all of a commit or a load, so the views are whole again. Called after
     * each, in the order in which the tables were added. May be NULL. */
    void (*settled)(void *arg);
};

NEVER_NULL struct db *db_new(void);
/* Before db_open(). Records of a table that nobody added are kept as they are. */
void db_add_table(struct db *db, const struct table *table, void *arg);
/* Takes the store, even on failure, and loads it: a local one before this returns. */
MUST_USE bool db_open(struct db *db, struct store *store, struct error *err);
/* Lets the commit in flight finish, and fails every other write, present or later, with
 * ERR_UNAVAILABLE. Each `done` has been called when it returns. Shut down in this order: db_close,
 * then the modules, then db_free, which tells no table. */
void db_close(struct db *db);
void db_free(struct db *db); /* Accepts NULL. */

const struct record *db_get(const struct db *db, const char *key);
/* Rises with each commit and never falls. At least 1. */
uint64_t db_index(const struct db *db);
/* Every record, in no particular order. One of a table that nobody added has no message. */
void db_walk(const struct db *db, void (*visit)(void *arg, const struct record *record), void *arg);

/* The actions of one write. They are applied together or not at all. */
struct batch;

/* Both take `key`, which is from DB_KEY. The message is packed at once. Putting the value that is
 * there, or removing what is not, adds nothing. A later action on a key replaces an earlier one. */
void batch_put(struct batch *batch, char *key, const void *message);
void batch_remove(struct batch *batch, char *key);
/* As batch_put(), for a value that is packed already. With either, a value that cannot be unpacked
 * as its table's type, such as one with text that is not UTF-8, fails the write with ERR_INVALID.
 */
void batch_put_packed(struct batch *batch, char *key, struct bytes value);
/* The commit's index will be at least this, even if the batch is empty. */
void batch_raise_index(struct batch *batch, uint64_t index);
size_t batch_count(const struct batch *batch);
/* Scratch memory that lasts until `prepare` has returned. */
struct arena *batch_arena(struct batch *batch);

struct write_ops {
    /* Reads the present state, decides, and fills the batch; false refuses the write. It may run
     * more than once, so it changes nothing but its own argument. */
    bool (*prepare)(void *arg, struct batch *batch, struct error *err);
    /* Exactly once, and not from within db_submit() unless the db is closed. With no error the
     * write is durable and readable here. It may submit writes. */
    void (*done)(void *arg, const struct error *err);
};

/* What a write reads and changes. Writes that overlap are prepared in the order of submission, each
 * after the one before it has been applied, so no decision misses a batch in flight. The others
 * share a commit. Two overlap if their areas are equal, and their items are equal or one is NULL.
 * A NULL area overlaps everything. */
struct scope {
    const char *area; /* Such as "node/host-1" or "peer/west". */
    const char *item;
};

/* The scope is copied. On a follower the write goes through the leader, unseen by the caller. */
void db_submit(struct db *db, struct scope scope, const struct write_ops *ops, void *arg);

/* Calls `done`, as for a write, once this member has applied every write that any member had
 * acknowledged by now. */
void db_barrier(struct db *db, void (*done)(void *arg, const struct error *err), void *arg);
