/* The write path: ordering, grouping, failure, and what tables are told. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <stdio.h>

#include "base/loop.h"
#include "catalog.pb-c.h"
#include "store/db.h"
#include "store/replica.h"
#include "support/memory_store.h"

struct fixture {
    struct memory_disk *disk;
    struct db *db;
    struct buffer told; /* What the table heard. */
    size_t pending;
    struct write *handed_out;
    struct proposal proposal;
};

/* Sets `key` to `value`, or removes it for NULL. */
struct change {
    struct fixture *fixture;
    const char *key, *value;
    uint64_t least_index;
    bool only_if_absent, postpone;
    bool done;
    unsigned prepared;
    enum error_kind failure;
};

static const char *value_in(const struct record *record)
{
    return record ? ((const Wire__Pair *)record->message)->value : "-";
}

static const struct record *find(const struct fixture *f, const char *name)
{
    char *key = DB_KEY("pair", name);
    const struct record *record = db_get(f->db, key);

    free(key);
    return record;
}

static void changed(void *arg, const struct record *old, const struct record *now)
{
    buffer_printf(&((struct fixture *)arg)->told, "%s>%s ", value_in(old), value_in(now));
}

static void settled(void *arg)
{
    buffer_printf(&((struct fixture *)arg)->told, "| ");
}

static void assert_told(struct fixture *f, const char *expected)
{
    char *told = buffer_release(&f->told);

    assert_string_equal(told, expected);
    free(told);
}

static void open_db(struct fixture *f)
{
    static const struct table pairs = {
        .name = "pair", .type = &wire__pair__descriptor, .changed = changed, .settled = settled
    };
    struct error err;

    f->db = db_new();
    db_add_table(f->db, &pairs, f);
    assert_true(db_open(f->db, memory_store_new(f->disk), &err));
}

static int setup(void **state)
{
    struct fixture *f = NEW(struct fixture);

    f->disk = memory_disk_new();
    open_db(f);
    assert_told(f, "| ");
    *state = f;
    return 0;
}

static int teardown(void **state)
{
    struct fixture *f = *state;

    db_free(f->db);
    memory_disk_free(f->disk);
    buffer_fini(&f->told);
    free(f);
    loop_fini();
    return 0;
}

static void put(struct batch *batch, const char *key, const char *value)
{
    Wire__Pair pair = WIRE__PAIR__INIT;

    pair.value = (char *)value;
    batch_put(batch, DB_KEY("pair", key), &pair);
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct change *change = arg;

    if (change->prepared++ == 0 && change->postpone)
        change->fixture->handed_out = batch_postpone(batch);
    batch_raise_index(batch, change->least_index);
    if (change->value != NULL)
        put(batch, change->key, change->value);
    else
        batch_remove(batch, DB_KEY("pair", change->key));
    if (change->only_if_absent && find(change->fixture, change->key) != NULL)
        return failure(err, ERR_CONFLICT, "taken");
    return true;
}

static void done(void *arg, const struct error *err)
{
    struct change *change = arg;

    assert_false(change->done);
    change->done = true;
    change->failure = err ? err->kind : 0;
    change->fixture->pending--;
}

static void submit_with(struct fixture *f, const struct write_ops *ops, struct scope scope,
                        struct change *change)
{
    change->fixture = f;
    f->pending++;
    db_submit(f->db, scope, ops, change);
}

static void submit(struct fixture *f, const char *area, const char *item, struct change *change)
{
    static const struct write_ops ops = { prepare, done };

    submit_with(f, &ops, (struct scope){ area, item }, change);
}

static void turn(void)
{
    event_base_loop(loop_base(), EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static void run(struct fixture *f, size_t leaving)
{
    for (int turns = 0; f->pending > leaving; turns++) {
        assert_true(turns < 100000);
        turn();
    }
}

static enum error_kind write_now(struct fixture *f, struct change change)
{
    submit(f, "area", NULL, &change);
    assert_false(change.done);
    run(f, 0);
    return change.failure;
}

static void keys_keep_their_parts_apart(void **state UNUSED)
{
    char *key = DB_KEY("instance", "a/b", "", "50%2F");

    assert_string_equal(key, "instance/a%2Fb//50%252F");
    assert_false(db_key_is_membership(key));
    assert_true(db_key_is_membership("cluster.member/1"));
    free(key);
}

static void a_record_is_created_updated_and_removed(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(write_now(f, (struct change){ .key = "k", .value = "1" }), 0);
    assert_int_equal(write_now(f, (struct change){ .key = "k", .value = "2" }), 0);
    assert_int_equal(find(f, "k")->create_index, 2);
    assert_int_equal(find(f, "k")->modify_index, 3);
    assert_int_equal(write_now(f, (struct change){ .key = "k" }), 0);
    assert_null(find(f, "k"));
    assert_int_equal(db_index(f->db), 4);
    assert_told(f, "->1 | 1>2 | 2>- | ");
}

static void writes_that_change_nothing_commit_nothing(void **state)
{
    struct fixture *f = *state;

    write_now(f, (struct change){ .key = "k", .value = "1" });
    assert_int_equal(write_now(f, (struct change){ .key = "k", .value = "1" }), 0);
    assert_int_equal(write_now(f, (struct change){ .key = "absent" }), 0);
    assert_int_equal(
        write_now(f, (struct change){ .key = "k", .value = "2", .only_if_absent = true }),
        ERR_CONFLICT);
    assert_int_equal(write_now(f, (struct change){ .key = "k", .value = "\xff" }), ERR_INVALID);
    assert_int_equal(write_now(f, (struct change){ .key = "\xff", .value = "1" }), ERR_INVALID);
    assert_int_equal(memory_disk_commits(f->disk), 1);
    assert_told(f, "->1 | ");
}

static bool prepare_second_thoughts(void *arg UNUSED, struct batch *batch, struct error *err UNUSED)
{
    put(batch, "k", "other");
    put(batch, "k", "1");
    put(batch, "brief", "x");
    batch_remove(batch, DB_KEY("pair", "brief"));
    put(batch, "new", "first");
    put(batch, "new", "last");
    assert_int_equal(batch_count(batch), 1);
    return true;
}

static void a_later_action_replaces_an_earlier_one(void **state)
{
    static const struct write_ops ops = { prepare_second_thoughts, done };
    struct fixture *f = *state;
    struct change change = { 0 };

    write_now(f, (struct change){ .key = "k", .value = "1" });
    submit_with(f, &ops, (struct scope){ 0 }, &change);
    run(f, 0);
    assert_told(f, "->1 | ->last | ");
}

static void only_one_of_two_claims_wins(void **state)
{
    struct fixture *f = *state;
    struct change first = { .key = "k", .value = "1", .only_if_absent = true };
    struct change second = { .key = "k", .value = "2", .only_if_absent = true };

    submit(f, "area", "item", &first);
    submit(f, "area", NULL, &second);
    run(f, 0);
    assert_int_equal(first.failure, 0);
    assert_int_equal(second.failure, ERR_CONFLICT);
}

static bool overlap(struct scope a, struct scope b)
{
    if (a.area == NULL || b.area == NULL)
        return true;
    return streq(a.area, b.area) && (a.item == NULL || b.item == NULL || streq(a.item, b.item));
}

/* Each write is in the first commit that follows all the earlier ones that it overlaps. */
static void writes_wait_for_just_those_that_they_overlap(void **state)
{
    static const struct scope choices[] = {
        { NULL, NULL }, { "a", NULL }, { "a", "1" }, { "a", "2" }, { "a", "3" },
        { "b", NULL },  { "b", "1" },  { "b", "2" }, { "c", "1" }, { "d", NULL },
    };
    enum {
        COUNT = 300
    };
    struct fixture *f = *state;
    struct change changes[COUNT];
    struct scope scopes[COUNT];
    char keys[COUNT][8];
    unsigned seed = 1;

    for (size_t i = 0; i < COUNT; i++) {
        snprintf(keys[i], sizeof(keys[i]), "%zu", i);
        changes[i] = (struct change){ .key = keys[i], .value = "v" };
        scopes[i] = choices[(size_t)rand_r(&seed) % ARRAY_LEN(choices)];
        submit(f, scopes[i].area, scopes[i].item, &changes[i]);
    }
    run(f, 0);
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t after = STORE_FIRST_INDEX;

        for (size_t earlier = 0; earlier < i; earlier++) {
            if (overlap(scopes[earlier], scopes[i]))
                after = MAX(after, find(f, keys[earlier])->create_index);
        }
        assert_int_equal(find(f, keys[i])->create_index, after + 1);
    }
}

static void a_long_queue_is_taken_a_slice_at_a_time(void **state)
{
    enum {
        COUNT = 20000
    };
    struct fixture *f = *state;
    struct change *changes = xcalloc(COUNT, sizeof(*changes));
    struct arena keys = { 0 };

    for (size_t i = 0; i < COUNT; i++) {
        changes[i] = (struct change){ .key = arena_printf(&keys, "%zu", i), .value = "v" };
        submit(f, "area", changes[i].key, &changes[i]);
    }
    run(f, 0);
    assert_in_range(memory_disk_commits(f->disk), 2, COUNT / 16);
    assert_non_null(find(f, "19999"));
    arena_fini(&keys);
    free(changes);
}

static void a_failed_commit_changes_nothing_and_the_next_works(void **state)
{
    struct fixture *f = *state;

    memory_disk_set_failing(f->disk, true);
    assert_int_equal(write_now(f, (struct change){ .key = "k", .value = "1" }), ERR_INTERNAL);
    assert_null(find(f, "k"));
    memory_disk_set_failing(f->disk, false);
    assert_int_equal(write_now(f, (struct change){ .key = "k", .value = "2" }), 0);
    assert_int_equal(db_index(f->db), 2);
    assert_told(f, "->2 | ");
}

static void closing_finishes_the_commit_in_flight_and_fails_the_rest(void **state)
{
    struct fixture *f = *state;
    struct change flying = { .key = "k", .value = "1" }, queued = { .key = "k", .value = "2" };
    struct change late = { .key = "k", .value = "3" };

    memory_disk_set_delay(f->disk, 60000);
    submit(f, "area", NULL, &flying);
    submit(f, "area", NULL, &queued);
    turn();
    db_close(f->db);
    submit(f, "area", NULL, &late);
    assert_int_equal(f->pending, 0);
    assert_int_equal(flying.failure, 0);
    assert_int_equal(queued.failure, ERR_UNAVAILABLE);
    assert_int_equal(late.failure, ERR_UNAVAILABLE);

    db_free(f->db);
    open_db(f);
    assert_told(f, "->1 | ->1 | ");
}

static void the_index_can_be_raised_but_not_lowered(void **state)
{
    struct fixture *f = *state;

    write_now(f, (struct change){ .key = "absent", .least_index = 100 });
    assert_int_equal(db_index(f->db), 100);
    write_now(f, (struct change){ .key = "k", .value = "1", .least_index = 50 });
    assert_int_equal(db_index(f->db), 101);
}

static void a_postponed_write_keeps_its_scope(void **state)
{
    struct fixture *f = *state;
    struct change held = { .key = "k", .value = "1", .postpone = true };
    struct change behind = { .key = "k", .value = "2" }, apart = { .key = "j", .value = "3" };

    submit(f, "area", NULL, &held);
    submit(f, "area", NULL, &behind);
    submit(f, "elsewhere", NULL, &apart);
    run(f, 2);
    assert_int_equal(behind.prepared, 0);
    write_retry(f->handed_out);
    run(f, 0);
    assert_told(f, "->3 | ->1 | 1>2 | ");
}

static void forward(void *arg, struct write *write, const struct proposal *proposal)
{
    struct fixture *f = arg;

    f->handed_out = write;
    f->proposal = *proposal;
}

static void a_followers_refusal_waits_for_the_leaders_word(void **state)
{
    static const struct db_forwarder forwarder = { .forward = forward };
    struct fixture *f = *state;
    struct change change = { .key = "k", .value = "2", .only_if_absent = true };

    write_now(f, (struct change){ .key = "k", .value = "1" });
    db_set_forwarder(f->db, &forwarder, f);
    db_set_role(f->db, DB_FOLLOWS);
    submit(f, "area", "item", &change);
    turn();
    assert_false(change.done);
    assert_string_equal(f->proposal.scope.item, "item");
    assert_int_equal(f->proposal.base_index, 2);
    assert_int_equal(f->proposal.action_count, 0);
    write_finish(f->handed_out, NULL);
    assert_int_equal(change.failure, ERR_CONFLICT);
}

static void what_a_deposed_leader_had_queued_is_not_passed_on(void **state)
{
    struct fixture *f = *state;
    struct change before = { .key = "k", .value = "1" }, after = { .key = "k", .value = "2" };

    submit(f, "area", NULL, &before);
    db_set_role(f->db, DB_WAITS);
    submit(f, "area", NULL, &after);
    run(f, 1);
    assert_int_equal(before.failure, ERR_UNAVAILABLE);
    assert_false(after.done);
    db_set_role(f->db, DB_REFUSES);
    run(f, 0);
    assert_int_equal(after.failure, ERR_UNAVAILABLE);
    assert_int_equal(before.prepared + after.prepared, 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_keep_their_parts_apart),
        TEST(a_record_is_created_updated_and_removed),
        TEST(writes_that_change_nothing_commit_nothing),
        TEST(a_later_action_replaces_an_earlier_one),
        TEST(only_one_of_two_claims_wins),
        TEST(writes_wait_for_just_those_that_they_overlap),
        TEST(a_long_queue_is_taken_a_slice_at_a_time),
        TEST(a_failed_commit_changes_nothing_and_the_next_works),
        TEST(closing_finishes_the_commit_in_flight_and_fails_the_rest),
        TEST(the_index_can_be_raised_but_not_lowered),
        TEST(a_postponed_write_keeps_its_scope),
        TEST(a_followers_refusal_waits_for_the_leaders_word),
        TEST(what_a_deposed_leader_had_queued_is_not_passed_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
