#include "store/db.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "base/id.h"
#include "base/loop.h"
#include "store/group.h"
#include "store/replica.h"
#include "store/scopes.h"

enum {
    WRITES_PER_TURN = 1024,
    MOST_FORWARDED = 128,
};

struct write {
    struct claim claim;
    struct db *db;
    const struct write_ops *ops;
    void *arg;
    uint64_t term;
    struct error *refusal; /* Kept until it is known to rest on current records. */
    bool forwarded;
    struct write *prev, *next; /* In `committing` or `handed_out`. */
};

struct db {
    struct records records;
    struct store *store;
    bool open, closed;

    enum db_role role;
    uint64_t term; /* Rises whenever it stops leading. */
    const struct db_forwarder *forwarder;
    void *forwarder_arg;

    struct scopes scopes;
    struct timer *pump;
    bool pumping;
    struct group group;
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

static void finish(struct write *write, const struct error *err)
{
    scopes_release(&write->db->scopes, &write->claim);
    write->ops->done(write->arg, err ? err : write->refusal);
    free(write->refusal);
    free(write);
}

static void prepare(struct write *write, struct batch *batch)
{
    struct error err;
    bool accepted = write->ops->prepare(write->arg, batch, &err);

    free(write->refusal);
    write->refusal = NULL;
    if (!batch->postponed && (!accepted || batch->spoilt)) {
        write->refusal = NEW(struct error);
        *write->refusal = accepted ? batch->spoilt_by : err;
        batch_clear(batch);
    }
}

static void forward(struct db *db, struct write *write, const struct batch *batch)
{
    struct action *actions = xcalloc(batch_count(batch) + 1, sizeof(*actions));
    struct proposal proposal = {
        .scope = claim_scope(&write->claim),
        .base_index = db->records.index,
        .least_index = batch->least_index,
        .actions = actions,
    };
    const struct entry *entry;

    MAP_FOREACH(&batch->changes, entry)
        actions[proposal.action_count++] = entry_action(entry);
    write->forwarded = true;
    db->forwarded++;
    DL_APPEND(db->handed_out, write);
    db->forwarder->forward(db->forwarder_arg, write, &proposal);
    free(actions);
}

static void start(struct db *db, struct write *write)
{
    struct batch batch = { .records = &db->records, .write = write };

    prepare(write, &batch);
    if (batch.postponed) {
        DL_APPEND(db->handed_out, write);
    } else if (db->role == DB_FOLLOWS) {
        forward(db, write, &batch);
    } else if (batch_count(&batch) > 0 || batch.least_index > 0 || db->store->ops->shared) {
        /* A leader that was deposed unawares must not even refuse, so that too takes a commit. */
        group_add(&db->group, &batch);
        DL_APPEND(db->committing, write);
    } else {
        finish(write, NULL);
    }
    batch_fini(&batch);
}

static void pump(void *arg)
{
    struct db *db = arg;

    if (db->committing != NULL)
        return;
    db->pumping = true;
    for (int n = 0; n < WRITES_PER_TURN && can_start_next(db) && !group_is_full(&db->group); n++) {
        struct write *write = write_of(scopes_next(&db->scopes));

        if (write->term != db->term)
            finish(write, &deposed);
        else if (db->role == DB_REFUSES)
            finish(write, &leaderless);
        else
            start(db, write);
    }
    db->pumping = false;
    if (db->committing != NULL)
        db->store->ops->commit(db->store, group_seal(&db->group, &db->records));
    else if (can_start_next(db))
        timer_start(db->pump, 0);
}

static void committed(void *arg, const struct error *err)
{
    struct db *db = arg;
    struct write *writes = db->committing, *write, *next;

    if (err == NULL)
        group_apply(&db->group, &db->records);
    else
        group_discard(&db->group);
    db->committing = NULL;
    DL_FOREACH_SAFE(writes, write, next)
        finish(write, err);
    wake(db);
}

static bool received(void *arg, const struct commit *commit, struct error *err)
{
    struct db *db = arg;

    if (!records_receive(&db->records, commit, err))
        return false;
    if (db->forwarder != NULL)
        db->forwarder->applied(db->forwarder_arg, commit);
    return true;
}

static void recall(void *arg, struct commit *whole)
{
    records_recall(&((struct db *)arg)->records, whole);
}

struct db *db_new(void)
{
    struct db *db = NEW(struct db);

    db->records.index = STORE_FIRST_INDEX;
    db->role = DB_WAITS;
    db->pump = timer_new(pump, db);
    return db;
}

void db_add_table(struct db *db, const struct table *table, void *arg)
{
    records_add_table(&db->records, table, arg);
}

bool db_open(struct db *db, struct store *store, struct error *err)
{
    static const struct store_listener listener = { received, committed, recall };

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
    /* A group is left over only if a `done` closes the db while the pump is gathering it. */
    if (db->committing != NULL)
        committed(db, &shutting_down);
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
    free(db);
}

const struct record *db_get(const struct db *db, const char *key)
{
    const struct entry *entry = map_get(&db->records.entries, key);

    return entry ? &entry->record : NULL;
}

uint64_t db_index(const struct db *db)
{
    return db->records.index;
}

void db_walk(const struct db *db, void (*visit)(void *arg, const struct record *record), void *arg)
{
    const struct entry *entry;

    MAP_FOREACH(&db->records.entries, entry)
        visit(arg, &entry->record);
}

void db_submit(struct db *db, struct scope scope, const struct write_ops *ops, void *arg)
{
    if (db->closed) {
        ops->done(arg, &shutting_down);
        return;
    }
    struct write *write = NEW(struct write);
    *write = (struct write){ .db = db, .ops = ops, .arg = arg, .term = db->term };
    scopes_claim(&db->scopes, &write->claim, scope);
    wake(db);
}

struct barrier {
    void (*done)(void *arg, const struct error *err);
    void *arg;
};

static bool prepare_barrier(void *arg UNUSED, struct batch *batch UNUSED, struct error *err UNUSED)
{
    return true;
}

static void barrier_done(void *arg, const struct error *err)
{
    struct barrier *barrier = arg;

    barrier->done(barrier->arg, err);
    free(barrier);
}

/* An empty write ends only when the leader has confirmed its lead and we have reached its index. */
void db_barrier(struct db *db, void (*done)(void *arg, const struct error *err), void *arg)
{
    static const struct write_ops ops = { prepare_barrier, barrier_done };
    struct barrier *barrier = NEW(struct barrier);
    char item[24];

    *barrier = (struct barrier){ done, arg };
    snprintf(item, sizeof(item), "%" PRIx64, random_below(UINT64_MAX));
    db_submit(db, (struct scope){ "barrier", item }, &ops, barrier);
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

void db_set_forwarder(struct db *db, const struct db_forwarder *forwarder, void *arg)
{
    db->forwarder = forwarder;
    db->forwarder_arg = arg;
}

static void take_back(struct write *write)
{
    DL_DELETE(write->db->handed_out, write);
    write->db->forwarded -= write->forwarded;
    write->forwarded = false;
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
    scopes_put_back(&write->db->scopes, &write->claim);
    wake(write->db);
}
