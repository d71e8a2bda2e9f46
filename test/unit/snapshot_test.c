#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backup/restore.h"
#include "base/id.h"
#include "base/loop.h"
#include "support/memory_store.h"

struct test_write {
    struct db *db;
    const char *const *pairs; /* Keys and values. */
    bool ok;
};

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct test_write *write = arg;

    for (const char *const *pair = write->pairs; pair != NULL && *pair != NULL; pair += 2)
        batch_put_packed(batch, xstrdup(pair[0]), bytes_of_string(pair[1]));
    return true;
}

static void done(void *arg, const struct error *err)
{
    ((struct test_write *)arg)->ok = err == NULL;
    loop_stop();
}

static bool commit(struct test_write write)
{
    static const struct write_ops ops = { prepare, done };

    db_submit(write.db, (struct scope){ 0 }, &ops, &write);
    loop_run();
    return write.ok;
}

#define DB_WITH(...) db_with((const char *const[]){ __VA_ARGS__, NULL })

static struct db *db_with(const char *const *pairs)
{
    struct db *db = db_new();
    struct error err;

    assert_true(db_open(db, memory_store_new(NULL), &err));
    assert_true(commit((struct test_write){ db, .pairs = pairs }));
    return db;
}

static void db_end(struct db *db)
{
    db_close(db);
    db_free(db);
}

/* Ends the db. */
static struct blob *snapshot_of(struct db *db)
{
    struct error err;
    struct held_records records;
    struct buffer file = { 0 };

    assert_true(db_hold_all(db, &records, &err));

    struct snapshot_writer *writer = snapshot_writer_new(records, "east", "east-1");
    while (snapshot_write_some(writer, &file, &err) == SNAPSHOT_MORE) {
    }
    snapshot_writer_free(writer);
    db_end(db);
    return blob_of_buffer(&file);
}

static bool is_readable(const struct blob *file, size_t len)
{
    struct snapshot snapshot = { .data = bytes_of(file->data, len) };
    struct error err;
    bool ok = snapshot_read(&snapshot, &err);

    snapshot_fini(&snapshot);
    return ok;
}

static void assert_holds(const struct db *db, const char *key, const char *value)
{
    const struct record *record = db_get(db, key);

    assert_true(record != NULL && bytes_equal(record->value, bytes_of_string(value)));
}

static void a_restore_replaces_all_but_membership(void **state UNUSED)
{
    struct blob *file =
        snapshot_of(DB_WITH("a/1", "saved", "a/empty", "", "cluster.m/1", "theirs"));
    struct db *db = DB_WITH("a/1", "later", "a/2", "later", "cluster.m/2", "ours");
    uint64_t index = db_index(db);
    struct restore *restore =
        restore_new(db, &(struct restore_options){ .snapshot = bytes_of(file->data, file->len) });
    struct test_write outcome = { 0 };

    restore_submit(restore, done, &outcome);
    loop_run();
    assert_true(outcome.ok);
    assert_holds(db, "a/1", "saved");
    assert_holds(db, "a/empty", "");
    assert_holds(db, "cluster.m/2", "ours");
    assert_null(db_get(db, "a/2"));
    assert_null(db_get(db, "cluster.m/1"));
    assert_true(db_index(db) > index);
    restore_free(restore);
    blob_unref(file);
    db_end(db);
}

static void every_cut_and_every_flipped_bit_is_refused(void **state UNUSED)
{
    struct blob *file = snapshot_of(DB_WITH("a/1", "one", "a/2", "two"));

    assert_true(is_readable(file, file->len));
    for (size_t at = 0; at < file->len; at++) {
        assert_false(is_readable(file, at));
        for (unsigned bit = 0; bit < 8; bit++) {
            file->data[at] ^= 1U << bit;
            assert_false(is_readable(file, file->len));
            file->data[at] ^= 1U << bit;
        }
    }
    blob_unref(file);
}

/* Whether it can be read with the key "a/2-----" changed to `key`, and its checksum mended. */
static bool is_readable_with_key(const char *key)
{
    struct blob *file = snapshot_of(DB_WITH("a/1-----", "one", "a/2-----", "two"));
    size_t len = file->len - SHA256_SIZE;
    uint8_t *place = allocated(memmem(file->data, len, "a/2-----", 8));

    for (size_t i = 0; i < 8; i++)
        place[i] = (uint8_t)key[i];
    sha256(bytes_of(file->data, len), file->data + len);

    bool ok = is_readable(file, file->len);
    blob_unref(file);
    return ok;
}

static void keys_that_no_gateway_saves_are_refused(void **state UNUSED)
{
    assert_true(is_readable_with_key("a/3-----"));
    assert_false(is_readable_with_key("a/1-----"));
    assert_false(is_readable_with_key("cluster."));
    assert_false(is_readable_with_key("a/\xff-----"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restore_replaces_all_but_membership),
        cmocka_unit_test(every_cut_and_every_flipped_bit_is_refused),
        cmocka_unit_test(keys_that_no_gateway_saves_are_refused),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    loop_fini();
    return failures;
}
