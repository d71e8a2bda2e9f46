/* Reads the input as a snapshot, and again with its checksum mended, which mutation alone would
 * never get past. What is accepted is previewed against an empty db. */
#include "backup/restore.h"
#include "base/id.h"
#include "base/loop.h"
#include "fuzz.h"
#include "store/store.h"

static bool open_empty(struct store *store UNUSED, const struct store_listener *listener, void *arg,
                       struct error *err)
{
    return listener->received(arg, &(struct commit){ STORE_FIRST_INDEX, .whole = true }, err);
}

static void leave_alone(struct store *store UNUSED)
{
}

static void on_previewed(void *restore, const struct error *err)
{
    if (err == NULL)
        json_decref(restore_report(restore));
    loop_stop();
}

static void try_restore(struct bytes data)
{
    static const struct store_ops ops = { .open = open_empty,
                                          .close = leave_alone,
                                          .free = leave_alone };
    struct store store = { &ops };
    struct db *db = db_new();
    struct restore *restore =
        restore_new(db, &(struct restore_options){ .snapshot = data, .is_dry_run = true });
    struct error err;

    if (!db_open(db, &store, &err))
        abort();
    restore_submit(restore, on_previewed, restore);
    loop_run();
    restore_free(restore);
    db_free(db);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *summed = xmalloc(size + SHA256_SIZE);

    try_restore(bytes_of(data, size));
    memcpy(summed, data, size);
    sha256(bytes_of(data, size), summed + size);
    try_restore(bytes_of(summed, size + SHA256_SIZE));
    free(summed);
    return 0;
}
