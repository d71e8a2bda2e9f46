/* Every durable record, held in memory, and the one path by which they change:
 *
 *   submit -> prepare a batch -> commit to the store -> apply to the tables -> settle -> done
 *
 * Loading at start, following a leader and restoring all use the same apply step. */
#pragma once

#include "base/pb.h"

struct actor;
struct db;
struct store;

/* Never changed: a write replaces the whole record. */
struct record {
    const char *key;
    struct bytes value;
    const void *message; /* The value, unpacked as its table's type, unless that stays packed. */
    uint64_t create_index, modify_index;
};

/* The message of a record of any table that was added. If the table stays packed, it lasts only
 * until the caller returns to the loop or to the db, so keep the record and not the message. */
NEVER_NULL const void *record_message(const struct record *record);

/* A held record stays valid after it is replaced or removed. Release it before db_free(). Both
 * accept NULL. */
const struct record *record_hold(const struct record *record);
void record_release(const struct record *record);

/* A held record that is in no db: `like`, with another message of the same type. */
NEVER_NULL const struct record *record_variant(const struct record *like, const void *message);

/* A key is its table's name and then any parts, joined by '/', with '/' and '%' escaped within a
 * part. The caller frees it. */
#define DB_KEY(...) db_key((const char *const[]){ __VA_ARGS__, NULL })
NEVER_NULL char *db_key(const char *const *parts);

/* Tables whose names begin with this say who is a member of one cluster. Their records are not
 * saved in snapshots, and a restore leaves them alone. */
#define DB_MEMBERSHIP_PREFIX "cluster."
bool db_key_is_membership(const char *key);

/* A record as the audit trail tells of it. Nothing in it may be secret. */
struct description {
    const char *kind, *name; /* "peering", "shop-1" */
    const char *state;       /* One line. NULL if it counts as absent, as a tombstone does. */
};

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

    /* For tables that grow large: see record_message(). */
    bool stays_packed;
    /* A damaged record is dropped at start, and does not stop it, since it will be made again. */
    bool is_expendable;
    /* If set, each change to a record's description goes into the audit trail. */
    struct description (*describe)(struct arena *arena, const void *message);
    /* For the bookkeeping that goes with a limited token's writes. Either message may be NULL.
     * Without it, such a token changes only the catalog, as far as its rights go. */
    bool (*is_open_to)(const struct actor *actor, const char *key, const void *old,
                       const void *now);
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

/* Ends what record_message() gave. For a walk over all records within one turn. */
void db_drop_messages(struct db *db);

const struct record *db_get(const struct db *db, const char *key);
/* Rises with each commit and never falls. At least 1. */
uint64_t db_index(const struct db *db);

/* The records at one moment, for work that reads them all in slices. Zeroed means empty. */
struct held_records {
    uint64_t index;
    const struct record **records;
    size_t count, taken;
};

/* A large commit is being applied, so the records are a state that was never stored. */
bool db_is_between_rounds(const struct db *db);
/* Fails at such a time. */
MUST_USE bool db_hold_all(const struct db *db, struct held_records *held, struct error *err);
/* Releases the one before. NULL after the last. */
const struct record *held_records_next(struct held_records *held);
void held_records_fini(struct held_records *held);

/* Of the records that were replaced or removed, and are still held. */
size_t db_retired_bytes(const struct db *db);
/* Whether this member has its records, and has not lost touch with those who may change them. */
bool db_is_current(const struct db *db);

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
/* For a write that acts on a record without changing it, as one that renews a TTL does: it is
 * judged as a change to that record would be. */
void batch_touch(struct batch *batch, const struct record *record);
size_t batch_count(const struct batch *batch);
/* Scratch memory that lasts until `prepare` has returned. */
struct arena *batch_arena(struct batch *batch);

/* A large write is prepared in rounds, each a small unit such as one instance, between which the
 * loop goes on. A `prepare` that calls this and returns true is called again with the same batch.
 * The write still becomes durable whole or not at all, but it is applied in slices too, so readers
 * may see the records as any round left them. Between rounds, records outside the write's scope may
 * change, and on a follower any may: keep names or held records, not pointers into views. A key
 * that several rounds change is seen to change only in the last of them. */
void batch_continue(struct batch *batch);
/* From 0. At 0 `prepare` starts afresh, whatever it had done before. */
size_t batch_round(const struct batch *batch);

/* Adds rounds to this write: once `prepare` has no more, `step` is called until it returns false.
 * Several run in the order given. `release` is called once, whatever becomes of the write. */
void batch_defer(struct batch *batch, bool (*step)(void *arg, struct batch *batch),
                 void (*release)(void *arg), void *arg);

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
