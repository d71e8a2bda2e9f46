/* Reads the input as a snapshot, and again with its checksum mended, which mutation alone would
 * never get past. What is accepted is previewed against an empty db. */
#include "backup/restore.h"
#include "base/id.h"
#include "fuzz.h"

static void try_restore(struct bytes data)
{
    struct restore restore = { 0 };
    struct db *db = db_new();
    struct error err;

    if (snapshot_read(&restore.snapshot, data, &err))
        json_decref(restore_preview(&restore, db, &err));
    restore_fini(&restore);
    db_close(db);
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
