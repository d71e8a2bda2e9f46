/* Large writes, by counts: how much is done in one turn of the loop, and what is seen meanwhile. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>

#include "backup/restore.h"
#include "base/loop.h"
#include "base/slices.h"
#include "catalog.pb-c.h"
#include "store/encoding.h"
#include "store/entry_set.h"
#include "store/replica.h"
#include "support/memory_store.h"

enum {
    COUNT = 20000,
    LARGEST_STEP = 512,
};

struct fixture {
    struct memory_disk *disk;
    struct db *db;
    size_t present, unsettled, most_unsettled;
    uint64_t settled_at;
};

/* Puts the records 0 to COUNT, or removes them for NULL. */
struct filling {
    const char *value;
    size_t refuse_at, rounds;
    bool done;
    enum error_kind failure;
};

static void changed(void *arg, const struct record *old, const struct record *now)
{
    struct fixture *f = arg;

    f->present += old == NULL;
    f->present -= now == NULL;
    f->unsettled++;
}

static void settled(void *arg)
{
    struct fixture *f = arg;

    assert_true(db_index(f->db) > f->settled_at);
    f->settled_at = db_index(f->db);
    f->most_unsettled = MAX(f->most_unsettled, f->unsettled);
    f->unsettled = 0;
}

static void open_db(struct fixture *f)
{
    static const struct table table = {
        .name = "import",
        .type = &wire__pair__descriptor,
        .changed = changed,
        .settled = settled,
        .stays_packed = true,
    };
    struct error err;

    *f = (struct fixture){ .disk = f->disk, .db = db_new() };
    db_add_table(f->db, &table, f);
    assert_true(db_open(f->db, memory_store_new(f->disk), &err));
}

static int setup(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    f->disk = memory_disk_new();
    open_db(f);
    return 0;
}

static int teardown(void **state)
{
    struct fixture *f = *state;

    db_free(f->db);
    assert_int_equal(slices_work_count(), 0);
    memory_disk_free(f->disk);
    free(f);
    loop_fini();
    return 0;
}

static void turn(void)
{
    event_base_loop(loop_base(), EVLOOP_ONCE);
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct filling *filling = arg;
    Wire__Pair pair = WIRE__PAIR__INIT;
    size_t n = batch_round(batch);
    char *key = xasprintf("import/%zu", n);

    filling->rounds++;
    pair.value = (char *)filling->value;
    if (filling->value != NULL)
        batch_put(batch, key, &pair);
    else
        batch_remove(batch, key);
    if (n + 1 < COUNT)
        batch_continue(batch);
    return n + 1 != filling->refuse_at || failure(err, ERR_CONFLICT, "second thoughts");
}

static void done(void *arg, const struct error *err)
{
    struct filling *filling = arg;

    filling->done = true;
    filling->failure = err ? err->kind : 0;
}

static void submit(const struct fixture *f, struct filling *filling)
{
    static const struct write_ops ops = { prepare, done };

    db_submit(f->db, (struct scope){ .area = "import" }, &ops, filling);
}

static enum error_kind fill(const struct fixture *f, struct filling filling)
{
    submit(f, &filling);
    while (!filling.done) {
        size_t before = filling.rounds;
        uint64_t slices = slices_run();

        turn();
        assert_true(filling.rounds - before <= (slices_run() - slices + 1) * SLICE_MAX_STEPS);
    }
    return filling.failure;
}

static const char *value_of(const struct record *record)
{
    return ((const Wire__Pair *)record_message(record))->value;
}

static void it_is_one_commit_that_is_prepared_and_applied_in_slices(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(fill(f, (struct filling){ .value = "v" }), 0);
    assert_int_equal(f->present, COUNT);
    assert_int_equal(fill(f, (struct filling){ 0 }), 0);
    assert_int_equal(f->present, 0);
    assert_int_equal(memory_disk_commits(f->disk), 2);
    assert_in_range(f->most_unsettled, 1, LARGEST_STEP);
}

static void a_late_refusal_or_a_failed_commit_leaves_nothing(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(fill(f, (struct filling){ .value = "v", .refuse_at = COUNT }), ERR_CONFLICT);
    memory_disk_set_failing(f->disk, true);
    assert_int_equal(fill(f, (struct filling){ .value = "v" }), ERR_INTERNAL);
    assert_int_equal(f->present, 0);
    assert_int_equal(db_index(f->db), STORE_FIRST_INDEX);
}

static void other_writes_go_on_while_it_is_prepared(void **state)
{
    struct fixture *f = *state;
    struct filling large = { .value = "v" }, small = { 0 };

    submit(f, &large);
    turn();
    db_barrier(f->db, done, &small);
    while (!small.done)
        turn();
    assert_in_range(large.rounds, 1, COUNT - 1);
    db_set_role(f->db, DB_REFUSES);
    while (!large.done)
        turn();
    assert_int_equal(large.failure, ERR_UNAVAILABLE);
}

static void closing_at_any_turn_keeps_all_or_nothing(void **state)
{
    struct fixture *f = *state;
    bool was_done = false;

    for (int turns = 1; !was_done; turns += 1 + turns / 3) {
        size_t before = f->present;
        struct filling filling = { .value = before == 0 ? "v" : NULL };

        submit(f, &filling);
        for (int n = 0; n < turns && !filling.done; n++)
            turn();
        was_done = filling.done;
        db_free(f->db);
        open_db(f);
        assert_true(filling.done);
        assert_int_equal(f->present, filling.failure == 0 ? COUNT - before : before);
    }
}

static void held_records_are_one_version_and_are_freed_when_let_go(void **state)
{
    struct fixture *f = *state;
    struct held_records held;
    struct error err;

    fill(f, (struct filling){ .value = "old" });
    assert_true(db_hold_all(f->db, &held, &err));
    fill(f, (struct filling){ .value = "new" });
    assert_string_equal(value_of(db_get(f->db, "import/7")), "new");
    for (size_t n = 0; n < COUNT / 2; n++)
        assert_string_equal(value_of(held_records_next(&held)), "old");

    size_t retired = db_retired_bytes(f->db);
    held_records_fini(&held);
    assert_in_range(db_retired_bytes(f->db), 0, retired * 2 / 3);
    db_free(f->db);
    open_db(f);
    assert_int_equal(db_retired_bytes(f->db), 0);
}

static void a_snapshot_is_saved_and_restored_in_small_pieces(void **state)
{
    struct fixture *f = *state;
    struct buffer file = { 0 };
    struct filling outcome = { 0 };
    struct held_records held;
    struct error err;

    fill(f, (struct filling){ .value = "saved" });
    assert_true(db_hold_all(f->db, &held, &err));

    struct snapshot_writer *writer = snapshot_writer_new(held, "east", "east-1");
    fill(f, (struct filling){ 0 });
    for (size_t len = 0; snapshot_write_some(writer, &file, &err) == SNAPSHOT_MORE; len = file.len)
        assert_in_range(file.len - len, 0, 4 * KIB);
    snapshot_writer_free(writer);

    struct restore *restore =
        restore_new(f->db, &(struct restore_options){ .snapshot = buffer_bytes(&file) });
    restore_submit(restore, done, &outcome);
    while (!outcome.done)
        turn();
    assert_int_equal(outcome.failure, 0);
    assert_int_equal(f->present, COUNT);
    assert_int_equal(memory_disk_commits(f->disk), 3);
    assert_in_range(f->most_unsettled, 1, LARGEST_STEP);
    restore_free(restore);
    buffer_fini(&file);
}

static void the_index_finds_what_is_put_and_not_what_is_removed(void **state UNUSED)
{
    struct entry_set set = { 0 };
    struct entry *expected[500] = { 0 };
    unsigned seed = 1;

    for (int n = 0; n < 100000; n++) {
        size_t which = (size_t)rand_r(&seed) % ARRAY_LEN(expected);
        char *key = xasprintf("%zu", which);
        struct entry *next = rand_r(&seed) % 5 > 0 ? entry_new_removal(NULL, key) : NULL;

        assert_ptr_equal(entry_set_get(&set, key), expected[which]);
        assert_ptr_equal(next ? entry_set_put(&set, next) : entry_set_remove(&set, key),
                         expected[which]);
        entry_release(expected[which]);
        expected[which] = next;
        free(key);
    }
    entry_set_fini(&set);
}

static size_t count_steps(const struct action *actions, size_t count)
{
    struct buffer packed = { 0 };
    size_t steps = 0;

    commit_pack(&packed, &(struct commit){ .index = 9, .actions = actions, .action_count = count });
    for (struct bytes rest = buffer_bytes(&packed); rest.len > 0; steps++)
        step_take(&rest, COMMIT_ACTIONS);
    buffer_fini(&packed);
    return steps;
}

static void a_packed_commit_is_cut_where_its_index_rises(void **state UNUSED)
{
    const struct action stepped[] = { { .key = "a", .modify_index = 7 },
                                      { .key = "b", .modify_index = 7 },
                                      { ACTION_REMOVE, "c", .modify_index = 9 } };
    const struct action of_last_release[] = { { ACTION_REMOVE, .key = "a" },
                                              { .key = "b", .modify_index = 9 },
                                              { ACTION_REMOVE, .key = "c" } };

    assert_int_equal(count_steps(stepped, ARRAY_LEN(stepped)), 2);
    assert_int_equal(count_steps(of_last_release, ARRAY_LEN(of_last_release)), 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
    const struct CMUnitTest tests[] = {
        TEST(it_is_one_commit_that_is_prepared_and_applied_in_slices),
        TEST(a_late_refusal_or_a_failed_commit_leaves_nothing),
        TEST(other_writes_go_on_while_it_is_prepared),
        TEST(closing_at_any_turn_keeps_all_or_nothing),
        TEST(held_records_are_one_version_and_are_freed_when_let_go),
        TEST(a_snapshot_is_saved_and_restored_in_small_pieces),
        cmocka_unit_test(the_index_finds_what_is_put_and_not_what_is_removed),
        cmocka_unit_test(a_packed_commit_is_cut_where_its_index_rises),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
