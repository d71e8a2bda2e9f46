/* What only a lone gateway's files can get wrong: damage, a newer format, a full disk, a lock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "store/folder.h"
#include "store/sqlite/file.h"
#include "support/etcd_server.h"

struct fixture {
    char *folder, *path, *log_path;
    size_t loaded;
    struct error err;
};

static bool count_loaded(void *arg, const struct commit *whole, struct error *err UNUSED)
{
    ((struct fixture *)arg)->loaded += whole->action_count;
    return true;
}

static struct sqlite_file *open_file(struct fixture *f)
{
    static const struct store_listener listener = { .received = count_loaded };

    f->loaded = 0;
    return sqlite_file_open(f->path, &listener, f, &f->err);
}

static bool create(struct fixture *f, struct sqlite_file *file, const char *key, size_t size)
{
    void *value = memset(xmalloc(size), 'v', size);
    const struct action action = { ACTION_CREATE, key, bytes_of(value, size), 2, 2 };
    const struct commit commit = { .index = 2, .actions = &action, .action_count = 1 };
    bool ok = sqlite_file_commit(file, &commit, &f->err);

    free(value);
    return ok;
}

static int setup(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    f->folder = mkdtemp(xstrdup("/tmp/peerstream-sqlite-XXXXXX"));
    f->path = xasprintf("%s/records.db", f->folder);
    f->log_path = xasprintf("%s-wal", f->path);

    struct sqlite_file *file = open_file(f);
    assert_true(create(f, file, "first", 20000));
    sqlite_file_close(file);
    return 0;
}

static int teardown(void **state)
{
    struct fixture *f = *state;

    remove_folder(f->folder);
    free(f->folder);
    free(f->path);
    free(f->log_path);
    free(f);
    return 0;
}

static void assert_error(const struct fixture *f, const char *words)
{
    if (strstr(f->err.text, words) == NULL)
        fail_msg("\"%s\" lacks \"%s\"", f->err.text, words);
}

static struct buffer both_files(struct fixture *f)
{
    struct buffer contents = { 0 };
    struct error err;

    assert_true(file_read(f->path, MIB, &contents, &err));
    if (file_read(f->log_path, MIB, &contents, &err))
        buffer_printf(&contents, "and a log");
    return contents;
}

static void assert_refused_untouched(struct fixture *f, const char *words)
{
    struct buffer before = both_files(f);

    assert_null(open_file(f));
    assert_error(f, words);
    struct buffer after = both_files(f);
    assert_true(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)));
    buffer_fini(&before);
    buffer_fini(&after);
}

static void a_newer_format_is_refused_with_its_log_unfolded(void **state)
{
    struct fixture *f = *state;
    sqlite3 *sqlite;

    assert_int_equal(sqlite3_open(f->path, &sqlite), SQLITE_OK);
    sqlite3_db_config(sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    assert_int_equal(sqlite3_exec(sqlite, "PRAGMA user_version = 2", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(sqlite);
    assert_refused_untouched(f, "format 2, newer");
}

static void damage_is_refused(void **state)
{
    struct fixture *f = *state;
    struct buffer good = both_files(f);
    uint8_t *in_value = memmem(good.data, good.len, "vvvvvvvv", 8);
    uint8_t *const places[] = { good.data, good.data + 4096, in_value };

    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        *places[i] ^= 0x40;
        assert_true(file_replace(f->path, buffer_bytes(&good), 0600, &f->err));
        assert_refused_untouched(f, "is damaged");
        *places[i] ^= 0x40;
    }
    for (size_t len = 0; len < good.len; len += 4096) {
        assert_true(file_replace(f->path, bytes_of(good.data, len), 0600, &f->err));
        assert_refused_untouched(f, "is damaged");
    }
    buffer_fini(&good);
}

static void an_index_that_fell_is_refused(void **state)
{
    struct fixture *f = *state;
    sqlite3 *sqlite;

    assert_int_equal(sqlite3_open(f->path, &sqlite), SQLITE_OK);
    assert_int_equal(sqlite3_exec(sqlite, "UPDATE state SET last_index = 1", NULL, NULL, NULL),
                     SQLITE_OK);
    sqlite3_close(sqlite);
    assert_refused_untouched(f, "is damaged");
}

static void a_full_disk_fails_commits_until_there_is_room(void **state)
{
    struct fixture *f = *state;
    struct sqlite_file *file = open_file(f);
    struct rlimit usual, small;

    getrlimit(RLIMIT_FSIZE, &usual);
    small = (struct rlimit){ 256 * KIB, usual.rlim_max };
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    bool large_fits = create(f, file, "large", MIB);
    bool small_fits = create(f, file, "small", 10);
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_false(large_fits);
    assert_error(f, "cannot write to the database");
    assert_true(small_fits);
    assert_true(create(f, file, "large", MIB));
    sqlite_file_close(file);
    sqlite_file_close(open_file(f));
    assert_int_equal(f->loaded, 3);
}

static void a_folder_is_private_and_has_one_user(void **state)
{
    struct fixture *f = *state;
    char *path = xasprintf("%s/made/as/needed", f->folder);
    struct data_folder *folder = data_folder_open(path, &f->err);
    struct stat status;

    assert_non_null(folder);
    assert_null(data_folder_open(path, &f->err));
    assert_error(f, "in use");
    data_folder_close(folder);

    assert_int_equal(chmod(path, 0755), 0);
    data_folder_close(data_folder_open(path, &f->err));
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
    assert_null(data_folder_open(f->path, &f->err));
    assert_error(f, "Not a directory");
    free(path);
}

static void assert_node(struct data_folder *folder, const char *wanted, const char *expected)
{
    struct error err;
    char *node = data_folder_node(folder, wanted, &err);

    assert_string_equal(node, expected);
    free(node);
}

static void a_folder_remembers_its_node_and_its_membership(void **state)
{
    struct fixture *f = *state;
    struct data_folder *folder = data_folder_open(f->folder, &f->err);
    char host[256] = "";

    gethostname(host, sizeof(host) - 1);
    assert_node(folder, NULL, host);
    assert_node(folder, "chosen", "chosen");
    assert_node(folder, NULL, "chosen");

    assert_true(file_replace(data_folder_member_path(folder), bytes_of("", 0), 0600, &f->err));
    assert_null(data_folder_store(folder, &f->err));
    assert_error(f, "member of a cluster");
    data_folder_close(folder);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_newer_format_is_refused_with_its_log_unfolded),
        TEST(damage_is_refused),
        TEST(an_index_that_fell_is_refused),
        TEST(a_full_disk_fails_commits_until_there_is_room),
        TEST(a_folder_is_private_and_has_one_user),
        TEST(a_folder_remembers_its_node_and_its_membership),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
