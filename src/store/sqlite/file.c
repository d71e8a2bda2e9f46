#include "store/sqlite/file.h"

#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"

enum {
    APPLICATION_ID = 0x70656572
}; /* "peer" */

#define ROWS_AT_A_TIME 512

#define SCHEMA                                                                                     \
    "PRAGMA application_id = %d; PRAGMA user_version = %d;"                                        \
    "CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL,"                             \
    "  create_index INTEGER NOT NULL, modify_index INTEGER NOT NULL, checksum INTEGER NOT NULL)"   \
    "  WITHOUT ROWID;"                                                                             \
    "CREATE TABLE state (last_index INTEGER NOT NULL);"                                            \
    "INSERT INTO state VALUES (%d);"

enum statement {
    SQL_CREATE = ACTION_CREATE,
    SQL_UPDATE = ACTION_UPDATE,
    SQL_REMOVE = ACTION_REMOVE,
    SQL_SET_INDEX,
    SQL_BEGIN,
    SQL_COMMIT,
    SQL_COUNT,
};

static const char *const statement_texts[SQL_COUNT] = {
    [SQL_CREATE] = "REPLACE INTO records VALUES (?1, ?2, ?3, ?4, ?5)",
    [SQL_UPDATE] = ("UPDATE records SET value = ?2, create_index = ?3, modify_index = ?4,"
                    " checksum = ?5 WHERE key = ?1"),
    [SQL_REMOVE] = "DELETE FROM records WHERE key = ?1",
    [SQL_SET_INDEX] = "UPDATE state SET last_index = ?1",
    [SQL_BEGIN] = "BEGIN IMMEDIATE",
    [SQL_COMMIT] = "COMMIT",
};

struct sqlite_file {
    char *path;
    sqlite3 *sqlite;
    sqlite3_stmt *statements[SQL_COUNT];
    struct buffer dropped; /* The keys of damaged rows that are to go, each with its NUL. */
};

/* FNV-1a, which tells of accidents but not of forgery. It is part of the storage format. */
#define CHECKSUM_START UINT64_C(0xcbf29ce484222325)

static uint64_t checksum_add(uint64_t sum, struct bytes data)
{
    for (size_t i = 0; i < data.len; i++)
        sum = (sum ^ data.data[i]) * UINT64_C(0x100000001b3);
    return sum;
}

/* SQLite checks its own structure, but not what a row holds. */
static int64_t checksum_of(const struct action *action)
{
    uint64_t sum = checksum_add(CHECKSUM_START, bytes_of(action->key, strlen(action->key) + 1));

    sum = checksum_add(sum, action->value) ^ action->create_index ^ (action->modify_index << 32);
    return (int64_t)(sum >> 1);
}

static bool damaged(const struct sqlite_file *file, const char *how, struct error *err)
{
    return failure(err, ERR_INVALID,
                   "the database %s is damaged (%.200s) and was left as it is; restore a snapshot "
                   "into an empty data folder",
                   file->path, how);
}

static bool unreadable(const struct sqlite_file *file, struct error *err)
{
    int code = sqlite3_errcode(file->sqlite);

    /* SQLITE_ERROR here means that a table or a column is missing. */
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return damaged(file, sqlite3_errmsg(file->sqlite), err);
    return failure(err, ERR_INTERNAL, "cannot open the database %s: %s; check the disk", file->path,
                   sqlite3_errmsg(file->sqlite));
}

static bool execute(const struct sqlite_file *file, const char *sql, struct error *err)
{
    return sqlite3_exec(file->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK || unreadable(file, err);
}

/* A statement that stands at its first row, for the caller to finalize. */
static sqlite3_stmt *first_row(const struct sqlite_file *file, const char *sql, struct error *err)
{
    sqlite3_stmt *query = NULL;
    int code = sqlite3_prepare_v2(file->sqlite, sql, -1, &query, NULL);

    if (code == SQLITE_OK)
        code = sqlite3_step(query);
    if (code == SQLITE_ROW)
        return query;
    if (code == SQLITE_DONE)
        damaged(file, "a row is missing", err);
    else
        unreadable(file, err);
    sqlite3_finalize(query);
    return NULL;
}

static bool read_number(const struct sqlite_file *file, const char *sql, int64_t *number,
                        struct error *err)
{
    sqlite3_stmt *query = first_row(file, sql, err);

    if (query == NULL)
        return false;
    *number = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    return true;
}

/* The file appears whole or not at all, so an empty one is known to be damaged. */
static bool create_file(const char *path, struct error *err)
{
    char *schema = xasprintf(SCHEMA, APPLICATION_ID, STORE_FORMAT, STORE_FIRST_INDEX);
    sqlite3 *sqlite = NULL;
    sqlite3_int64 size = 0;
    uint8_t *image = NULL;

    if (sqlite3_open(":memory:", &sqlite) == SQLITE_OK &&
        sqlite3_exec(sqlite, schema, NULL, NULL, NULL) == SQLITE_OK)
        image = sqlite3_serialize(sqlite, "main", &size, 0);
    /* These two bytes of the header select WAL mode. Switching later takes several more syncs. */
    if (image != NULL)
        image[18] = image[19] = 2;

    bool ok = image ? file_replace(path, bytes_of(image, (size_t)size), 0600, err)
                    : failure(err, ERR_INTERNAL, "cannot create the database %s: %s", path,
                              sqlite3_errmsg(sqlite));
    sqlite3_free(image);
    sqlite3_close(sqlite);
    free(schema);
    return ok;
}

static bool connect_to_file(struct sqlite_file *file, struct error *err)
{
    char *log_path = xasprintf("%s-wal", file->path);
    bool has_log = access(log_path, F_OK) == 0;
    struct stat status;

    free(log_path);
    if (stat(file->path, &status) == 0) {
        if (status.st_size == 0)
            return damaged(file, "it is empty", err);
    } else if (has_log) {
        return damaged(file, "only its log is left", err);
    } else if (!create_file(file->path, err)) {
        return false;
    }
    if (sqlite3_open_v2(file->path, &file->sqlite, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK)
        return unreadable(file, err);
    /* Closing would fold the log into a file that we may yet refuse. */
    sqlite3_db_config(file->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log, NULL);
    /* Reads come from memory, so the cache serves only commits, and the kernel keeps the rest. */
    return execute(file, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256", err);
}

static bool check_format(const struct sqlite_file *file, struct error *err)
{
    int64_t application, format;

    if (!read_number(file, "PRAGMA application_id", &application, err) ||
        !read_number(file, "PRAGMA user_version", &format, err))
        return false;
    if (application != APPLICATION_ID || format < 1)
        return damaged(file, "it was not written by peerstream", err);
    if (format > STORE_FORMAT)
        return failure(err, ERR_CONFLICT,
                       "the database %s is in format %lld, newer than this version's format %d, "
                       "and was left as it is; run a newer peerstream",
                       file->path, (long long)format, STORE_FORMAT);
    return true;
}

static bool check_structure(const struct sqlite_file *file, struct error *err)
{
    sqlite3_stmt *query = first_row(file, "PRAGMA quick_check(1)", err);

    if (query == NULL)
        return false;
    const char *verdict = allocated((char *)sqlite3_column_text(query, 0));
    bool ok = streq(verdict, "ok") || damaged(file, verdict, err);
    sqlite3_finalize(query);
    return ok;
}

static bool read_row(sqlite3_stmt *query, struct arena *arena, struct action *action)
{
    const char *key = (const char *)sqlite3_column_text(query, 0);
    const void *value = sqlite3_column_blob(query, 1);
    size_t len = (size_t)sqlite3_column_bytes(query, 1);

    *action = (struct action){
        .kind = ACTION_CREATE,
        .key = arena_strdup(arena, key ? key : ""),
        .value = bytes_of(arena_copy(arena, value, len), len),
        .create_index = (uint64_t)sqlite3_column_int64(query, 2),
        .modify_index = (uint64_t)sqlite3_column_int64(query, 3),
    };
    return checksum_of(action) == sqlite3_column_int64(query, 4);
}

struct loading {
    struct sqlite_file *file;
    const struct store_listener *listener;
    void *arg;
    struct arena arena;
    struct action rows[ROWS_AT_A_TIME];
    struct commit part;
};

static bool pass_on(struct loading *loading, bool continues, struct error *err)
{
    struct error cause;

    loading->part.continues = continues;
    bool ok = loading->listener->received(loading->arg, &loading->part, &cause) ||
              damaged(loading->file, cause.text, err);
    loading->part.action_count = 0;
    arena_fini(&loading->arena);
    return ok;
}

static bool drop_row(struct loading *loading, const char *key, struct error *err)
{
    const struct store_listener *listener = loading->listener;

    if (listener->damaged == NULL || !listener->damaged(loading->arg, key))
        return failure(err, ERR_INVALID,
                       "the record %.120s in the database %s is damaged, and was left as it is; "
                       "restore a snapshot into an empty data folder, or first make one of all the "
                       "other records with `peerstream snapshot salvage`",
                       key, loading->file->path);
    buffer_append(&loading->file->dropped, key, strlen(key) + 1);
    return true;
}

static bool load_row(struct loading *loading, sqlite3_stmt *query, struct error *err)
{
    struct action *row = &loading->rows[loading->part.action_count];

    if (!read_row(query, &loading->arena, row))
        return drop_row(loading, row->key, err);
    /* The index has no checksum, and must not fall unnoticed. */
    if (row->modify_index > loading->part.index)
        return damaged(loading->file, "a record is newer than its index", err);
    return ++loading->part.action_count < ROWS_AT_A_TIME || pass_on(loading, true, err);
}

static bool load(struct sqlite_file *file, const struct store_listener *listener, void *arg,
                 struct error *err)
{
    struct loading loading = { .file = file, .listener = listener, .arg = arg };
    sqlite3_stmt *query = NULL;
    int64_t index;
    int code;

    if (!read_number(file, "SELECT last_index FROM state", &index, err))
        return false;
    if (sqlite3_prepare_v2(file->sqlite, "SELECT * FROM records", -1, &query, NULL) != SQLITE_OK)
        return unreadable(file, err);
    loading.part =
        (struct commit){ .index = (uint64_t)index, .whole = true, .actions = loading.rows };
    while ((code = sqlite3_step(query)) == SQLITE_ROW && load_row(&loading, query, err)) {
    }
    bool ok = code == SQLITE_DONE ? pass_on(&loading, false, err)
                                  : code != SQLITE_ROW && unreadable(file, err);
    sqlite3_finalize(query);
    arena_fini(&loading.arena);
    return ok;
}

static bool begin_writing(struct sqlite_file *file, struct error *err)
{
    sqlite3_db_config(file->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    if (!execute(file,
                 "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                 "PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY",
                 err))
        return false;
    for (size_t i = 0; i < SQL_COUNT; i++) {
        if (sqlite3_prepare_v3(file->sqlite, statement_texts[i], -1, SQLITE_PREPARE_PERSISTENT,
                               &file->statements[i], NULL) != SQLITE_OK)
            return unreadable(file, err);
    }
    return true;
}

static bool run(const struct sqlite_file *file, enum statement which, struct error *err)
{
    bool ok = sqlite3_step(file->statements[which]) == SQLITE_DONE;

    if (!ok)
        error_set(err, ERR_INTERNAL,
                  "cannot write to the database %s: %s; free some space or mend the disk, and try "
                  "again",
                  file->path, sqlite3_errmsg(file->sqlite));
    sqlite3_reset(file->statements[which]);
    return ok;
}

static bool write_action(const struct sqlite_file *file, const struct action *action,
                         struct error *err)
{
    enum statement which = (enum statement)action->kind;
    sqlite3_stmt *statement = file->statements[which];

    sqlite3_clear_bindings(statement);
    sqlite3_bind_text(statement, 1, action->key, -1, SQLITE_STATIC);
    if (action->kind != ACTION_REMOVE) {
        /* A NULL pointer would be bound as NULL rather than as an empty value. */
        const void *value = action->value.len > 0 ? (const void *)action->value.data : "";

        sqlite3_bind_blob64(statement, 2, value, action->value.len, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 3, (int64_t)action->create_index);
        sqlite3_bind_int64(statement, 4, (int64_t)action->modify_index);
        sqlite3_bind_int64(statement, 5, checksum_of(action));
    }
    if (!run(file, which, err))
        return false;
    return sqlite3_changes(file->sqlite) == 1 ||
           failure(err, ERR_INTERNAL, "the database %s has lost the record %s; check the disk",
                   file->path, action->key);
}

/* One whose key is out of place is not found, and so is dropped again at each start. */
static void remove_dropped(const struct sqlite_file *file)
{
    const char *keys = (const char *)file->dropped.data;
    struct error ignored;

    for (size_t at = 0; at < file->dropped.len; at += strlen(keys + at) + 1)
        write_action(file, &(struct action){ .kind = ACTION_REMOVE, .key = keys + at }, &ignored);
}

static struct sqlite_file *open_and_load(const char *path, const struct store_listener *listener,
                                         void *arg, struct error *err)
{
    struct sqlite_file *file = NEW(struct sqlite_file);

    file->path = xstrdup(path);
    if (connect_to_file(file, err) && check_format(file, err) && check_structure(file, err) &&
        load(file, listener, arg, err))
        return file;
    sqlite_file_close(file);
    return NULL;
}

struct sqlite_file *sqlite_file_open(const char *path, const struct store_listener *listener,
                                     void *arg, struct error *err)
{
    struct sqlite_file *file = open_and_load(path, listener, arg, err);

    if (file == NULL || !begin_writing(file, err)) {
        sqlite_file_close(file);
        return NULL;
    }
    remove_dropped(file);
    return file;
}

bool sqlite_file_read(const char *path, const struct store_listener *listener, void *arg,
                      struct error *err)
{
    struct sqlite_file *file = open_and_load(path, listener, arg, err);
    bool ok = file != NULL;

    sqlite_file_close(file);
    return ok;
}

bool sqlite_file_commit(struct sqlite_file *file, const struct commit *commit, struct error *err)
{
    bool ok = run(file, SQL_BEGIN, err);

    for (size_t i = 0; ok && i < commit->action_count; i++)
        ok = write_action(file, &commit->actions[i], err);
    sqlite3_bind_int64(file->statements[SQL_SET_INDEX], 1, (int64_t)commit->index);
    if (ok && run(file, SQL_SET_INDEX, err) && run(file, SQL_COMMIT, err))
        return true;

    if (!sqlite3_get_autocommit(file->sqlite))
        sqlite3_exec(file->sqlite, "ROLLBACK", NULL, NULL, NULL);
    /* On a full disk, starting the log over may leave room for the next commit. */
    sqlite3_wal_checkpoint_v2(file->sqlite, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL);
    return false;
}

void sqlite_file_close(struct sqlite_file *file)
{
    if (file == NULL)
        return;
    for (size_t i = 0; i < SQL_COUNT; i++)
        sqlite3_finalize(file->statements[i]);
    sqlite3_close(file->sqlite);
    buffer_fini(&file->dropped);
    free(file->path);
    free(file);
}
