#include "store/db.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/slices.h"
#include "base/turns.h"
#include "store/actor.h"
#include "store/group.h"
#include "store/preparation.h"
#include "store/replica.h"
#include "store/scopes.h"

enum {
    WRITES_PER_TURN = 1024,
    /* Writes that are costly to prepare end the turn sooner, but still share a sync. */
    FEWEST_WRITES_PER_TURN = 16,
    PREPARING_US = 3 * SLICE_MAX_US,
    ROUNDS_AT_ONCE = 8, /* So that a write which turns out small is like any other. */
    MOST_FORWARDED = 128,
};

struct write {
    struct claim claim;
    struct db *db;
    const struct write_ops *ops;
    void *arg;
    struct actor *actor;
    uint64_t term;
    /* From when its turn comes. A refusal is kept until it is known to rest on current records. */
    struct preparation *preparation;
    struct sliced_work *rounds; /* While a large one is being prepared. */
    bool forwarded;
    struct write *prev, *next; /* In `committing` or `handed_out`. */
};

struct db {
    struct records records;
    struct store *store;
    bool open, closed;

    enum db_role role;
    const struct error *blamed;
    uint64_t term; /* Rises whenever it stops leading. */
    const struct db_forwarder *forwarder;
    void *forwarder_arg;
    struct reviewing reviewing;

    struct scopes scopes;
    struct timer *pump;
    bool pumping;
    struct group group;
    enum {
        GROUP_GATHERS,
        GROUP_SEALS,
        GROUP_COMMITS,
        GROUP_APPLIES,
    } group_stage;
    struct sliced_work *large_commit;
    struct write *committing, *handed_out;
    size_t forwarded;
};

static const struct error shutting_down = {
    ERR_UNAVAILABLE, "the gateway is shutting down; try again when it is back"
};
static const struct error leaderless = {
    ERR_UNAVAILABLE, "the cluster has no leader; check that etcd is reachable, and try again"
};
static const struct error deposed = { ERR_UNAVAILABLE, "the cluster's leader changed; try again" };

static struct write *write_of(struct claim *claim)
{
    return claim ? CONTAINER_OF(claim, struct write, claim) : NULL;
}

static bool can_start_next(const struct db *db)
{
    const struct write *next = write_of(db->scopes.granted);

    if (next == NULL || db->closed)
        return false;
    if (next->term != db->term)
        return true;
    if (db->role == DB_FOLLOWS)
        return db->forwarded < MOST_FORWARDED;
    return db->role == DB_LEADS || db->role == DB_REFUSES;
}

/* Deferring gathers the writes of one turn of the loop into one commit. */
static void wake(struct db *db)
{
    if (!db->pumping && db->committing == NULL && can_start_next(db))
        timer_defer(db->pump);
}

static void drop_preparation(struct write *write)
{
    sliced_work_free(write->rounds);
    if (write->preparation != NULL)
        preparation_fini(write->preparation);
    free(write->preparation);
    write->rounds = NULL;
    write->preparation = NULL;
}

static void finish(struct write *write, const struct error *err)
{
    const struct reviewing *reviewing = &write->db->reviewing;
    const struct preparation *preparation = write->preparation;
    struct actor *outer = actor_enter(write->actor);

    if (err == NULL && preparation != NULL)
        err = preparation->refusal;
    if (err == NULL && preparation != NULL && preparation->remarks.len > 0)
        reviewing->reviewer->committed(reviewing->arg, (const char *)preparation->remarks.data);
    scopes_release(&write->db->scopes, &write->claim);
    write->ops->done(write->arg, err);
    actor_enter(outer);
    actor_release(write->actor);
    drop_preparation(write);
    free(write);
}

static void take_back(struct write *write)
{
    DL_DELETE(write->db->handed_out, write);
    write->db->forwarded -= write->forwarded;
    write->forwarded = false;
}

static void forward(struct db *db, struct write *write)
{
    const struct batch *batch = write->preparation->batch;
    const struct proposal proposal = {
        .scope = claim_scope(&write->claim),
        .base_index = batch->base_index,
        .least_index = batch->least_index,
        .packed_actions = &write->preparation->packed_actions,
        .action_count = batch_count(batch),
    };

    write->forwarded = true;
    db->forwarded++;
    db->forwarder->forward(db->forwarder_arg, write, &proposal);
}

static bool advance(struct write *write)
{
    struct actor *outer = actor_enter(write->actor);
    bool more = preparation_advance(write->preparation);

    actor_enter(outer);
    return more;
}

/* Once it is ready, a leader's large write goes back to the head of the queue. */
static bool prepare_in_slices(void *arg)
{
    struct write *write = arg;
    struct db *db = write->db;
    bool packs = write->preparation->packs;

    if (write->term != db->term || db->role != (packs ? DB_FOLLOWS : DB_LEADS)) {
        write_retry(write);
        return false;
    }
    if (advance(write))
        return true;
    sliced_work_free(write->rounds);
    write->rounds = NULL;
    if (packs) {
        forward(db, write);
    } else {
        take_back(write);
        scopes_put_back(&db->scopes, &write->claim);
        wake(db);
    }
    return false;
}

/* Returns whether it is ready. */
static bool begin_preparing(struct db *db, struct write *write)
{
    struct batch *batch = batch_new(&db->records, write);

    batch->keeps_voids = write->actor != NULL && write->actor->is_limited;
    write->preparation = NEW(struct preparation);
    *write->preparation = (struct preparation){
        .ops = write->ops,
        .arg = write->arg,
        .reviewing = &db->reviewing,
        .packs = db->role == DB_FOLLOWS,
        .batch = batch,
    };
    while (advance(write)) {
        if (batch->round > ROUNDS_AT_ONCE || batch->step > 1) {
            write->rounds = sliced_work_new("preparing a large write", prepare_in_slices, write);
            sliced_work_wake(write->rounds);
            return false;
        }
    }
    return true;
}

static void start(struct db *db, struct write *write)
{
    if (write->preparation != NULL && db->role != DB_LEADS)
        drop_preparation(write);

    bool is_ready = write->preparation != NULL || begin_preparing(db, write);
    struct batch *batch = write->preparation->batch;

    if (!is_ready || batch->postponed) {
        DL_APPEND(db->handed_out, write);
    } else if (db->role == DB_FOLLOWS) {
        DL_APPEND(db->handed_out, write);
        forward(db, write);
    } else if (batch_count(batch) > 0 || batch->least_index > 0 || db->store->ops->shared) {
        /* A leader that was deposed unawares must not even refuse, so that too takes a commit. */
        group_add(&db->group, batch);
        DL_APPEND(db->committing, write);
    } else {
        finish(write, NULL);
    }
}

static bool is_large(const struct write *write)
{
    return write->preparation != NULL && write->preparation->batch->step > 1;
}

/* A large write has a commit to itself. */
static bool has_room_for_next(const struct db *db)
{
    return db->committing == NULL || (!group_is_full(&db->group) && !is_large(db->committing) &&
                                      !is_large(write_of(db->scopes.granted)));
}

static void end_group(struct db *db, const struct error *err)
{
    struct write *writes = db->committing, *write, *next;

    group_fini(&db->group);
    db->group_stage = GROUP_GATHERS;
    db->committing = NULL;
    DL_FOREACH_SAFE(writes, write, next)
        finish(write, err);
    wake(db);
}

/* Returns whether more can be done at once. */
static bool advance_group(void *arg)
{
    struct db *db = arg;

    if (db->group_stage == GROUP_SEALS) {
        if (db->committing->term != db->term) {
            end_group(db, &deposed);
        } else if (!group_seal_some(&db->group, &db->records)) {
            db->group_stage = GROUP_COMMITS;
            db->store->ops->commit(db->store, &db->group.commit);
        }
    } else if (db->group_stage == GROUP_APPLIES && !group_apply_some(&db->group, &db->records)) {
        end_group(db, NULL);
    }
    return db->group_stage == GROUP_SEALS || db->group_stage == GROUP_APPLIES;
}

static void finish_applying(struct db *db)
{
    while (db->group_stage == GROUP_APPLIES)
        advance_group(db);
}

static void pump(void *arg)
{
    struct db *db = arg;

    if (db->committing != NULL)
        return;

    int64_t end = clock_now_us() + PREPARING_US;
    turn_note_work("preparing writes");
    db->pumping = true;
    for (int n = 0; n < WRITES_PER_TURN && can_start_next(db) && has_room_for_next(db); n++) {
        struct write *write = write_of(scopes_next(&db->scopes));

        if (write->term != db->term)
            finish(write, &deposed);
        else if (db->role == DB_REFUSES)
            finish(write, db_why_leaderless(db, &leaderless));
        else
            start(db, write);
        if (n >= FEWEST_WRITES_PER_TURN && clock_now_us() >= end)
            break;
    }
    db->pumping = false;
    if (db->committing != NULL) {
        db->group_stage = GROUP_SEALS;
        if (advance_group(db))
            sliced_work_wake(db->large_commit);
    } else if (can_start_next(db)) {
        timer_start(db->pump, 0);
    }
}

static void committed(void *arg, const struct error *err)
{
    struct db *db = arg;

    if (err != NULL) {
        end_group(db, err);
        return;
    }
    turn_note_work("applying a commit");
    db->group_stage = GROUP_APPLIES;
    if (advance_group(db))
        sliced_work_wake(db->large_commit);
}

static bool received(void *arg, const struct commit *commit, struct error *err)
{
    struct db *db = arg;

    turn_note_work("applying a commit");
    finish_applying(db);
    if (!records_receive(&db->records, commit, err))
        return false;
    if (db->forwarder != NULL)
        db->forwarder->applied(db->forwarder_arg, commit);
    return true;
}

static bool recall(void *db, struct held_records *all)
{
    struct error later;

    return db_hold_all(db, all, &later);
}

static bool damaged(void *arg, const char *key)
{
    return records_can_lose(&((struct db *)arg)->records, key);
}

struct db *db_new(void)
{
    struct db *db = NEW(struct db);

    records_init(&db->records);
    db->role = DB_WAITS;
    db->pump = timer_new(pump, db);
    db->large_commit = sliced_work_new("a large commit", advance_group, db);
    return db;
}

void db_add_table(struct db *db, const struct table *table, void *arg)
{
    records_add_table(&db->records, table, arg);
}

bool db_open(struct db *db, struct store *store, struct error *err)
{
    static const struct store_listener listener = { received, committed, recall, damaged };

    db->store = store;
    db->open = store->ops->open(store, &listener, db, err);
    if (db->open && !store->ops->shared)
        db_set_role(db, DB_LEADS);
    return db->open;
}

void db_close(struct db *db)
{
    struct write *write, *next;

    if (db->closed)
        return;
    db->closed = true;
    if (db->open)
        db->store->ops->close(db->store);
    finish_applying(db);
    if (db->committing != NULL) /* It had not reached the store. */
        end_group(db, &shutting_down);
    DL_FOREACH_SAFE(db->handed_out, write, next)
        write_finish(write, &shutting_down);
    while ((write = write_of(scopes_next(&db->scopes))) != NULL)
        finish(write, &shutting_down);
}

void db_free(struct db *db)
{
    if (db == NULL)
        return;
    db_close(db);
    if (db->store != NULL)
        db->store->ops->free(db->store);
    records_fini(&db->records);
    timer_free(db->pump);
    sliced_work_free(db->large_commit);
    free(db);
}

const struct record *db_get(const struct db *db, const char *key)
{
    const struct entry *entry = entry_set_get(&db->records.entries, key);

    return entry ? &entry->record : NULL;
}

uint64_t db_index(const struct db *db)
{
    return db->records.index;
}

void db_drop_messages(struct db *db)
{
    message_cache_empty(db->records.cache);
}

bool db_is_between_rounds(const struct db *db)
{
    return db->records.is_between_steps;
}

bool db_hold_all(const struct db *db, struct held_records *held, struct error *err)
{
    if (db_is_between_rounds(db))
        return failure(err, ERR_UNAVAILABLE, "a large change is being applied; try again soon");
    records_hold_all(&db->records, held);
    return true;
}

size_t db_retired_bytes(const struct db *db UNUSED)
{
    return entries_retired_bytes();
}

bool db_is_current(const struct db *db)
{
    return db->records.is_loaded && db->role != DB_REFUSES;
}

void db_submit(struct db *db, struct scope scope, const struct write_ops *ops, void *arg)
{
    if (db->closed) {
        ops->done(arg, &shutting_down);
        return;
    }
    struct write *write = NEW(struct write);
    *write = (struct write){ .db = db, .ops = ops, .arg = arg, .term = db->term };
    write->actor = actor_hold(actor_present());
    scopes_claim(&db->scopes, &write->claim, scope);
    wake(db);
}

void db_set_role(struct db *db, enum db_role role)
{
    if (role == db->role)
        return;
    if ((db->role == DB_LEADS || db->role == DB_YIELDS) && role != DB_YIELDS)
        db->term++;
    db->role = role;
    wake(db);
}

void db_blame(struct db *db, const struct error *cause)
{
    db->blamed = cause;
}

const struct error *db_why_leaderless(const struct db *db, const struct error *usual)
{
    return db->blamed ? db->blamed : usual;
}

void db_set_forwarder(struct db *db, const struct db_forwarder *forwarder, void *arg)
{
    db->forwarder = forwarder;
    db->forwarder_arg = arg;
}

void db_set_reviewer(struct db *db, const struct db_reviewer *reviewer, void *arg)
{
    db->reviewing = (struct reviewing){ reviewer, arg };
}

void write_finish(struct write *write, const struct error *err)
{
    struct db *db = write->db;

    take_back(write);
    finish(write, err);
    wake(db);
}

void write_retry(struct write *write)
{
    take_back(write);
    drop_preparation(write);
    scopes_put_back(&write->db->scopes, &write->claim);
    wake(write->db);
}
