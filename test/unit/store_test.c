/* One suite for both stores, through the db; then what only etcd can get wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/slices.h"
#include "base/text.h"
#include "grpc/channel.h"
#include "store/encoding.h"
#include "store/etcd/layout.h"
#include "store/etcd/store.h"
#include "store/etcd/txn.h"
#include "store/replica.h"
#include "store/sqlite/store.h"
#include "support/etcd_server.h"

#define PATIENCE (60 * SECOND)
#define RUN_UNTIL(condition)                                                                       \
    for (int64_t deadline = clock_now() + PATIENCE; !(condition); turn())                          \
    assert_true(clock_now() < deadline)

#define CALLS(method) "grpc_server_started_total{grpc_method=\"" method "\""
#define OPEN_WATCHES "etcd_debugging_mvcc_watcher_total"

/* One process's view of the store. */
struct side {
    struct db *db;
    struct etcd *etcd;
    struct etcd_store *store;
    struct error unreadable;
    bool is_slow; /* Each step in the table "slow" takes it a whole slice. */
};

struct fixture {
    bool on_etcd;
    char place[64]; /* A folder, or a prefix. */
    struct side writer;
    struct etcd *etcd; /* For the test's own requests. */
    struct etcd_call *call;
    struct arena replies;
    const void *reply;
};

/* Sets `count` records, from number `first` on, to `size` bytes of `fill`; or removes them. */
struct change {
    size_t first, count, size;
    char fill;
    bool remove, in_rounds, done;
    uint64_t least_index;
    enum error_kind failure;
};

static struct etcd_server server;

static void turn(void)
{
    const struct timeval slice = { .tv_usec = 2000 };

    event_base_loopexit(loop_base(), &slice);
    event_base_dispatch(loop_base());
}

static char *key_of(size_t number)
{
    return xasprintf("blob/%zu", number);
}

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct change *change = arg;
    void *value = memset(arena_alloc(batch_arena(batch), change->size), change->fill, change->size);
    size_t first = change->first + batch_round(batch), end = change->first + change->count;

    if (change->in_rounds && first + 1 < end) {
        end = first + 1;
        batch_continue(batch);
    }
    for (size_t n = first; n < end; n++) {
        if (change->remove)
            batch_remove(batch, key_of(n));
        else
            batch_put_packed(batch, key_of(n), bytes_of(value, change->size));
    }
    batch_raise_index(batch, change->least_index);
    return true;
}

static void done(void *arg, const struct error *err)
{
    struct change *change = arg;

    change->done = true;
    change->failure = err ? err->kind : 0;
}

static void submit(const struct side *side, struct change *change)
{
    static const struct write_ops ops = { prepare, done };

    db_submit(side->db, (struct scope){ 0 }, &ops, change);
}

static enum error_kind try_change(const struct side *side, struct change change)
{
    submit(side, &change);
    RUN_UNTIL(change.done);
    return change.failure;
}

#define CHANGE(side, ...) assert_int_equal(try_change(side, (struct change){ __VA_ARGS__ }), 0)

static const struct record *find(const struct side *side, size_t number)
{
    char *key = key_of(number);
    const struct record *record = db_get(side->db, key);

    free(key);
    return record;
}

static size_t count_records(const struct side *side)
{
    struct held_records all;
    struct error err;

    assert_true(db_hold_all(side->db, &all, &err));

    size_t count = all.count;
    held_records_fini(&all);
    return count;
}

static void assert_holds(const struct side *side, size_t number, size_t size, char fill)
{
    const struct record *record = find(side, number);
    size_t same = 0;

    assert_non_null(record);
    while (same < record->value.len && record->value.data[same] == (uint8_t)fill)
        same++;
    assert_int_equal(record->value.len, size);
    assert_int_equal(same, size);
}

static struct etcd *connect_to(const char *prefix)
{
    struct error err;

    return etcd_new(&(struct etcd_options){ .endpoints = server.url, .prefix = prefix }, &err);
}

static void keep_reply(void *arg, const void *reply, const struct error *err UNUSED)
{
    struct fixture *f = arg;

    f->reply = reply ? pb_copy(&f->replies, reply) : NULL;
}

static int64_t run_txn(struct fixture *f, struct txn *txn)
{
    txn_send(txn, &f->call, keep_reply, f);
    RUN_UNTIL(f->call == NULL);
    return ((const Etcd__TxnReply *)f->reply)->header->revision;
}

static int64_t put_key(struct fixture *f, const char *name, struct bytes value)
{
    struct txn txn;

    txn_init(&txn, f->etcd);
    txn_put(&txn, name, value, 0);
    return run_txn(f, &txn);
}

static void delete_key(struct fixture *f, const char *name)
{
    struct txn txn;

    txn_init(&txn, f->etcd);
    txn_delete(&txn, name, NULL);
    run_txn(f, &txn);
}

/* NULL if etcd refuses. */
static const Etcd__RangeReply *list_keys(struct fixture *f, const char *folder, int64_t revision)
{
    Etcd__Range range = ETCD__RANGE__INIT;

    range.key = etcd_key(f->etcd, &f->replies, folder);
    range.end = etcd_key(f->etcd, &f->replies, arena_printf(&f->replies, "%s~", folder));
    range.revision = revision;
    etcd_send(f->etcd, &f->call, ETCD_SCAN, &range, keep_reply, f);
    RUN_UNTIL(f->call == NULL);
    return f->reply;
}

/* Adds up the series that begin with `name`. */
static long etcd_metric(const char *name)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(strrchr(server.url, ':') + 1, NULL, 10)),
        .sin_addr = { htonl(INADDR_LOOPBACK) },
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char line[512];
    long sum = 0;

    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof(address)), 0);
    dprintf(fd, "GET /metrics HTTP/1.0\r\n\r\n");

    FILE *reply = fdopen(fd, "r");
    while (fgets(line, sizeof(line), reply) != NULL) {
        if (text_has_prefix(line, name))
            sum += strtol(strrchr(line, ' '), NULL, 10);
    }
    fclose(reply);
    assert_true(sum > 0);
    return sum;
}

static void dawdle(void *arg, const struct record *old UNUSED, const struct record *now UNUSED)
{
    if (((const struct side *)arg)->is_slow)
        usleep(SLICE_MAX_US);
}

static void ignore_change(void *arg UNUSED)
{
}

static void note_unreadable(void *arg, const struct error *err)
{
    ((struct side *)arg)->unreadable = *err;
}

static void follow_as(struct side *side, const char *prefix, struct etcd_store_options options)
{
    static const struct table slow = {
        .name = "slow",
        .type = &stored__root__descriptor,
        .changed = dawdle,
    };
    struct error err;

    *side = (struct side){ .db = db_new(), .etcd = connect_to(prefix) };
    options.etcd = side->etcd;
    options.changed = ignore_change;
    options.unreadable = note_unreadable;
    options.arg = side;
    side->store = etcd_store_new(&options);
    db_add_table(side->db, &slow, side);
    assert_true(db_open(side->db, etcd_store_base(side->store), &err));
    RUN_UNTIL(etcd_store_is_current(side->store) || side->unreadable.kind != 0);
}

static void follow(const struct fixture *f, struct side *side)
{
    follow_as(side, f->place, (struct etcd_store_options){ .cluster_id = "ours" });
    assert_string_equal(side->unreadable.text, "");
}

static int64_t term_seen_by(const struct side *side)
{
    const struct office *leader = etcd_store_office(side->store, LEADER_KEY);

    return leader ? leader->created_at : 0;
}

static void elect(struct fixture *f, struct side *side)
{
    struct buffer nothing = { 0 };

    delete_key(f, LEADER_KEY);
    int64_t term = put_key(f, LEADER_KEY, bytes_of_string("someone"));
    RUN_UNTIL(term_seen_by(side) == term);
    etcd_store_set_fence(side->store, term);
    commit_pack(&nothing, &(struct commit){ .index = STORE_FIRST_INDEX });
    if (!etcd_store_is_founded(side->store))
        etcd_store_found(side->store, STORE_FIRST_INDEX, buffer_bytes(&nothing));
    buffer_fini(&nothing);
    RUN_UNTIL(etcd_store_is_founded(side->store));
    db_set_role(side->db, DB_LEADS);
}

static void open_writer(struct fixture *f)
{
    char *path = xasprintf("%s/records.db", f->place);
    struct error err;

    if (f->on_etcd) {
        follow(f, &f->writer);
        elect(f, &f->writer);
    } else {
        f->writer = (struct side){ .db = db_new() };
        assert_true(db_open(f->writer.db, sqlite_store_new(path), &err));
    }
    free(path);
}

static void close_side(struct side *side)
{
    db_free(side->db);
    etcd_free(side->etcd);
}

static void reopen(struct fixture *f)
{
    close_side(&f->writer);
    open_writer(f);
}

static int setup(void **state, bool on_etcd)
{
    struct fixture *f = *state = NEW(struct fixture);

    f->on_etcd = on_etcd;
    snprintf(f->place, sizeof(f->place), "/tmp/peerstream-store-XXXXXX");
    assert_non_null(mkdtemp(f->place));
    f->etcd = on_etcd ? connect_to(f->place) : NULL;
    open_writer(f);
    return 0;
}

static int on_sqlite(void **state)
{
    return setup(state, false);
}

static int on_etcd(void **state)
{
    return setup(state, true);
}

static int teardown(void **state)
{
    struct fixture *f = *state;

    kill(server.pid, SIGCONT); /* In case the test failed while etcd was stopped. */
    close_side(&f->writer);
    etcd_free(f->etcd);
    remove_folder(f->place);
    arena_fini(&f->replies);
    free(f);
    grpc_channels_flush();
    loop_fini();
    return 0;
}

static void creates_updates_and_removals_last(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(db_index(f->writer.db), 1);
    CHANGE(&f->writer, .first = 0, .count = 3, .size = 5, .fill = 'a');
    CHANGE(&f->writer, .first = 1, .count = 1, .size = 0);
    CHANGE(&f->writer, .first = 2, .count = 1, .remove = true);
    reopen(f);
    assert_int_equal(db_index(f->writer.db), 4);
    assert_int_equal(count_records(&f->writer), 2);
    assert_holds(&f->writer, 0, 5, 'a');
    assert_holds(&f->writer, 1, 0, 0);
    assert_int_equal(find(&f->writer, 1)->create_index, 2);
    assert_int_equal(find(&f->writer, 1)->modify_index, 3);
}

static void a_batch_may_have_any_number_of_actions(void **state)
{
    struct fixture *f = *state;

    CHANGE(&f->writer, .count = 20000, .size = 100, .fill = 'a');
    CHANGE(&f->writer, .first = 5000, .count = 10000, .remove = true);
    reopen(f);
    assert_int_equal(db_index(f->writer.db), 3);
    assert_int_equal(count_records(&f->writer), 10000);
    assert_holds(&f->writer, 19999, 100, 'a');
}

static void a_record_may_be_large(void **state)
{
    struct fixture *f = *state;

    CHANGE(&f->writer, .count = 1, .size = 3 * MIB, .fill = '\0');
    reopen(f);
    assert_holds(&f->writer, 0, 3 * MIB, '\0');
}

static void many_commits_last(void **state)
{
    struct fixture *f = *state;

    for (size_t n = 0; n < 150; n++)
        CHANGE(&f->writer, .first = n, .count = 2, .size = n, .fill = 'a');
    reopen(f);
    for (size_t n = 0; n < 150; n++)
        assert_holds(&f->writer, n, n, 'a');
}

static void a_raised_index_lasts(void **state)
{
    struct fixture *f = *state;

    CHANGE(&f->writer, .least_index = 1000);
    CHANGE(&f->writer, .count = 0);
    reopen(f);
    assert_int_equal(db_index(f->writer.db), 1000);
    CHANGE(&f->writer, .count = 1);
    assert_int_equal(db_index(f->writer.db), 1001);
}

static void closing_leaves_all_of_a_commit_or_none(void **state)
{
    struct fixture *f = *state;
    struct change change = { .count = 2000, .size = KIB, .fill = 'a' };

    submit(&f->writer, &change);
    turn();
    reopen(f);
    assert_true(change.done);
    size_t count = count_records(&f->writer);
    assert_true(count == change.count || (count == 0 && change.failure == ERR_UNAVAILABLE));
    CHANGE(&f->writer, .first = 2000, .count = 1);
    reopen(f);
    assert_int_equal(count_records(&f->writer), count + 1);
}

static void a_follower_sees_only_whole_commits(void **state)
{
    struct fixture *f = *state;
    struct change change = { .count = 3000, .size = KIB, .fill = 'a' };
    struct side follower;

    follow(f, &follower);
    submit(&f->writer, &change);
    RUN_UNTIL(count_records(&follower) > 0);
    assert_int_equal(count_records(&follower), 3000);
    RUN_UNTIL(change.done);
    assert_int_equal(db_index(follower.db), db_index(f->writer.db));
    close_side(&follower);
}

static void large_commits_are_followed_on_one_watch(void **state)
{
    struct fixture *f = *state;
    struct side follower;

    follow(f, &follower);
    CHANGE(&f->writer, .count = 1);
    RUN_UNTIL(find(&follower, 0) != NULL);

    long watches = etcd_metric(CALLS("Watch"));
    for (size_t size = 1; size <= 10; size++)
        CHANGE(&f->writer, .count = 600, .size = size, .fill = 'a', .in_rounds = true);
    RUN_UNTIL(db_index(follower.db) == db_index(f->writer.db));
    assert_holds(&follower, 599, 10, 'a');
    assert_int_equal(etcd_metric(CALLS("Watch")), watches);
    close_side(&follower);
}

static void a_log_of_large_commits_is_read_once(void **state)
{
    struct fixture *f = *state;

    for (size_t size = 1; size <= 40; size++)
        CHANGE(&f->writer, .count = 300, .size = size, .fill = 'a', .in_rounds = true);

    long reads = etcd_metric(CALLS("Range"));
    reopen(f);
    assert_holds(&f->writer, 299, 40, 'a');
    /* The root, the checkpoint, and two pages of the log. */
    assert_int_equal(etcd_metric(CALLS("Range")) - reads, 4);
}

/* Writes the commit that follows `index`, with a step for each record, and returns its index. */
static uint64_t put_commit(struct fixture *f, uint64_t index, const char *table, size_t steps,
                           size_t size)
{
    const struct part_name name = part_name(LOG, (struct part){ index, 1, 0, true });
    struct bytes value = bytes_of(arena_alloc(&f->replies, size), size);
    struct buffer packed = { 0 }, sealed = { 0 };

    for (size_t n = 0; n < steps; n++) {
        const char *key = arena_printf(&f->replies, "%s/%zu", table, (size_t)++index);

        action_pack(&packed, COMMIT_ACTIONS,
                    &(struct action){ ACTION_CREATE, key, value, index, index });
    }
    commit_pack(&packed, &(struct commit){ .index = index });
    seal(&(struct seal_key){ 0 }, name.text, buffer_bytes(&packed), &sealed);
    put_key(f, name.text, buffer_bytes(&sealed));
    buffer_fini(&packed);
    buffer_fini(&sealed);
    return index;
}

/* Leaves it amid a commit, whose index it returns, for as long as it `is_slow`. */
static uint64_t follow_slowly(struct fixture *f, struct side *side)
{
    follow(f, side);
    side->is_slow = true;

    uint64_t index = put_commit(f, STORE_FIRST_INDEX, "slow", PATIENCE * 1000 / SLICE_MAX_US, 0);
    RUN_UNTIL(db_is_between_rounds(side->db) && db_index(f->writer.db) == index);
    return index;
}

static void a_full_backlog_ends_the_watch_and_loses_nothing(void **state)
{
    struct fixture *f = *state;
    struct side follower;
    uint64_t index = follow_slowly(f, &follower);
    long reads = etcd_metric(CALLS("Range"));

    for (size_t n = 0; n < 20; n++)
        index = put_commit(f, index, "blob", 2, MIB / 2);
    put_key(f, LEADER_KEY, bytes_of_string("another"));
    RUN_UNTIL(etcd_metric(OPEN_WATCHES) == 1); /* The writer's. */
    assert_true(db_is_between_rounds(follower.db));
    follower.is_slow = false;
    RUN_UNTIL(streq(etcd_store_office(follower.store, LEADER_KEY)->holder, "another"));
    assert_int_equal(count_records(&follower), index - STORE_FIRST_INDEX);
    assert_int_equal(etcd_metric(CALLS("Range")), reads);
    close_side(&follower);
}

static void a_commit_is_applied_to_its_end_without_etcd(void **state)
{
    struct fixture *f = *state;
    struct side follower;
    uint64_t index = follow_slowly(f, &follower);
    Etcd__Lease lease = ETCD__LEASE__INIT;
    Etcd__Range range = ETCD__RANGE__INIT;
    struct etcd_call *renewal = NULL, *read = NULL;

    /* Each side leaves etcd when its call times out, and the follower's does so first. */
    kill(server.pid, SIGSTOP);
    waitpid(server.pid, NULL, WUNTRACED);
    etcd_send(follower.etcd, &renewal, ETCD_RENEW, &lease, keep_reply, f);
    etcd_send(f->writer.etcd, &read, ETCD_GET, &range, keep_reply, f);
    RUN_UNTIL(!etcd_store_is_current(f->writer.store));
    etcd_cancel(&renewal);
    etcd_cancel(&read);
    follower.is_slow = false;
    RUN_UNTIL(db_index(follower.db) == index);
    kill(server.pid, SIGCONT);
    index = put_commit(f, index, "blob", 1, 1);
    RUN_UNTIL(db_index(follower.db) == index);
    close_side(&follower);
}

/* The writer is given back its old fence, as if it had slept through the election. */
static void a_deposed_leader_neither_writes_nor_confirms(void **state)
{
    struct fixture *f = *state;
    int64_t old_term = etcd_store_fence(f->writer.store);
    struct side successor;

    follow(f, &successor);
    elect(f, &successor);
    RUN_UNTIL(term_seen_by(&f->writer) > old_term);
    assert_int_equal(etcd_store_fence(f->writer.store), 0);
    for (size_t count = 0; count < 2; count++) {
        etcd_store_set_fence(f->writer.store, old_term);
        assert_int_equal(try_change(&f->writer, (struct change){ .count = count }),
                         ERR_UNAVAILABLE);
    }
    assert_int_equal(list_keys(f, LOG, 0)->n_items, 0);
    close_side(&successor);
}

static void what_a_deposed_leader_had_staged_is_ignored(void **state)
{
    struct fixture *f = *state;
    struct change unfinished = { .count = 1, .size = 24 * MIB };
    struct side successor;

    follow(f, &successor);
    submit(&f->writer, &unfinished);
    RUN_UNTIL(list_keys(f, LOG, 0)->n_items > 0);
    elect(f, &successor);
    CHANGE(&successor, .first = 1, .count = 1, .size = MIB, .fill = 'b');
    assert_int_equal(unfinished.failure, ERR_UNAVAILABLE);
    RUN_UNTIL(find(&f->writer, 1) != NULL);
    close_side(&successor);
    reopen(f);
    assert_int_equal(count_records(&f->writer), 1);
    assert_holds(&f->writer, 1, MIB, 'b');
}

/* The request times out and is sent again, and etcd then finds both in its sockets. */
static void a_write_whose_answer_was_lost_is_made_once(void **state)
{
    struct fixture *f = *state;
    struct change change = { .count = 1, .size = 1, .fill = 'a' };
    struct side follower;

    follow(f, &follower);
    kill(server.pid, SIGSTOP);
    submit(&f->writer, &change);
    RUN_UNTIL(!etcd_store_is_current(f->writer.store));
    kill(server.pid, SIGCONT);
    RUN_UNTIL(change.done);
    assert_int_equal(change.failure, 0);
    CHANGE(&f->writer, .first = 1, .count = 1);
    RUN_UNTIL(db_index(follower.db) == 3);
    assert_int_equal(list_keys(f, LOG, 0)->n_items, 2);
    close_side(&follower);
}

static void force_checkpoint(struct fixture *f, char fill)
{
    int64_t before = list_keys(f, ROOT_KEY, 0)->items[0]->mod_revision;

    for (size_t size = MIB; list_keys(f, ROOT_KEY, 0)->items[0]->mod_revision == before; size++) {
        assert_true(size < MIB + 100);
        CHANGE(&f->writer, .count = 1, .size = size, .fill = fill);
    }
    CHANGE(&f->writer, .count = 1, .size = 1, .fill = fill);
}

static void checkpoints_bound_the_log_and_the_history(void **state)
{
    struct fixture *f = *state;
    int64_t first_revision = list_keys(f, ROOT_KEY, 0)->header->revision;

    CHANGE(&f->writer, .first = 1, .count = 1);
    force_checkpoint(f, 'a');
    force_checkpoint(f, 'b');
    assert_in_range(list_keys(f, CHECKPOINTS, 0)->n_items, 1, 5);
    const Etcd__Item *oldest = list_keys(f, LOG, 0)->items[0];
    assert_true(oldest->create_revision > first_revision + 30);
    RUN_UNTIL(list_keys(f, ROOT_KEY, first_revision) == NULL);
    reopen(f);
    assert_holds(&f->writer, 0, 1, 'b');
    assert_int_equal(find(&f->writer, 1)->create_index, 2);
}

static void large_commits_alone_bring_a_checkpoint(void **state)
{
    struct fixture *f = *state;
    int64_t before = list_keys(f, ROOT_KEY, 0)->items[0]->mod_revision;
    char fill = 'A';

    while (list_keys(f, ROOT_KEY, 0)->items[0]->mod_revision == before) {
        assert_true(fill < 'Z');
        CHANGE(&f->writer, .count = KIB, .size = KIB, .fill = ++fill, .in_rounds = true);
    }
    reopen(f);
    assert_holds(&f->writer, 0, KIB, fill);
    assert_holds(&f->writer, KIB - 1, KIB, fill);
}

static void a_checkpoint_follows_a_commit_of_its_own_leader(void **state)
{
    struct fixture *f = *state;

    CHANGE(&f->writer, .count = KIB, .size = 5 * KIB, .in_rounds = true);
    elect(f, &f->writer);
    CHANGE(&f->writer, .count = 1);
    RUN_UNTIL(list_keys(f, LOG, 0)->n_items == 0);

    const Etcd__Item *item = list_keys(f, CHECKPOINTS, 0)->items[0];
    struct part part;
    assert_true(part_parse(CHECKPOINTS, etcd_name(f->etcd, &f->replies, item->key), &part));
    assert_int_equal(part.index, db_index(f->writer.db));
}

static void compaction_can_be_left_to_others(void **state)
{
    struct fixture *f = *state;
    int64_t first_revision = list_keys(f, ROOT_KEY, 0)->header->revision;

    close_side(&f->writer);
    follow_as(&f->writer, f->place,
              (struct etcd_store_options){ .cluster_id = "ours", .no_compaction = true });
    elect(f, &f->writer);
    force_checkpoint(f, 'a');
    force_checkpoint(f, 'b');
    force_checkpoint(f, 'c');
    assert_non_null(list_keys(f, ROOT_KEY, first_revision));
}

static void clusters_share_an_etcd_under_nested_prefixes(void **state)
{
    struct fixture *f = *state, inner = { .on_etcd = true };

    snprintf(inner.place, sizeof(inner.place), "%.50s/live", f->place);
    inner.etcd = connect_to(inner.place);
    open_writer(&inner);
    CHANGE(&inner.writer, .first = 7, .count = 1);
    force_checkpoint(f, 'a');
    reopen(&inner);
    assert_int_equal(count_records(&inner.writer), 1);
    assert_null(find(&f->writer, 7));
    close_side(&inner.writer);
    etcd_free(inner.etcd);
    arena_fini(&inner.replies);
}

static void assert_refused(const struct fixture *f, struct etcd_store_options options,
                           const char *words)
{
    struct side side;

    follow_as(&side, f->place, options);
    if (strstr(side.unreadable.text, words) == NULL)
        fail_msg("\"%s\" lacks \"%s\"", side.unreadable.text, words);
    close_side(&side);
}

static void what_cannot_be_read_is_refused_by_name(void **state)
{
    const struct etcd_store_options ours = { .cluster_id = "ours" };
    struct fixture *f = *state;

    for (size_t n = 0; n < 3; n++)
        CHANGE(&f->writer, .first = n, .count = 1, .size = 64, .fill = 's');
    const Etcd__RangeReply *log = list_keys(f, LOG, 0);
    assert_null(memmem(log->items[0]->value.data, log->items[0]->value.len, "ssssssss", 8));
    assert_refused(f, (struct etcd_store_options){ .cluster_id = "theirs" }, "another cluster");
    assert_refused(f, (struct etcd_store_options){ .cluster_id = "ours", .key.bytes = { 1 } },
                   "does not open");

    const char *second = etcd_name(f->etcd, &f->replies, log->items[1]->key);
    put_key(f, second, pb_bytes(log->items[0]->value));
    assert_refused(f, ours, "does not open");
    delete_key(f, second);
    assert_refused(f, ours, "lacks the commit before it");
    put_key(f, ROOT_KEY, bytes_of("\x08\x02", 2));
    assert_refused(f, ours, "format 2, newer");
}

static int start_server(void **state UNUSED)
{
    signal(SIGPIPE, SIG_IGN);
    etcd_server_start(&server);
    return 0;
}

static int stop_server(void **state UNUSED)
{
    etcd_server_stop(&server);
    return 0;
}

#define ON(store, test)                                                                            \
    {                                                                                              \
#test " on " #store, test, on_##store, teardown, NULL                                      \
    }
#define ON_BOTH(test) ON(sqlite, test), ON(etcd, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(creates_updates_and_removals_last),
        ON_BOTH(a_batch_may_have_any_number_of_actions),
        ON_BOTH(a_record_may_be_large),
        ON_BOTH(many_commits_last),
        ON_BOTH(a_raised_index_lasts),
        ON_BOTH(closing_leaves_all_of_a_commit_or_none),
        ON(etcd, a_follower_sees_only_whole_commits),
        ON(etcd, large_commits_are_followed_on_one_watch),
        ON(etcd, a_log_of_large_commits_is_read_once),
        ON(etcd, a_full_backlog_ends_the_watch_and_loses_nothing),
        ON(etcd, a_commit_is_applied_to_its_end_without_etcd),
        ON(etcd, a_deposed_leader_neither_writes_nor_confirms),
        ON(etcd, what_a_deposed_leader_had_staged_is_ignored),
        ON(etcd, a_write_whose_answer_was_lost_is_made_once),
        ON(etcd, checkpoints_bound_the_log_and_the_history),
        ON(etcd, large_commits_alone_bring_a_checkpoint),
        ON(etcd, a_checkpoint_follows_a_commit_of_its_own_leader),
        ON(etcd, compaction_can_be_left_to_others),
        ON(etcd, clusters_share_an_etcd_under_nested_prefixes),
        ON(etcd, what_cannot_be_read_is_refused_by_name),
    };

    return cmocka_run_group_tests(tests, start_server, stop_server);
}
