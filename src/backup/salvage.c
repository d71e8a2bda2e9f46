#include "backup/salvage.h"

#include <unistd.h>

#include "backup/snapshot.h"
#include "store/records.h"
#include "store/sqlite/file.h"

struct salvage {
    struct records records;
    void (*lost)(const char *key);
};

static bool keep(void *arg, const struct commit *commit, struct error *err)
{
    return records_receive(&((struct salvage *)arg)->records, commit, err);
}

static bool leave_out(void *arg, const char *key)
{
    ((struct salvage *)arg)->lost(key);
    return true;
}

static bool write_all(const struct records *records, const char *datacenter, const char *node,
                      struct buffer *out, struct error *err)
{
    enum snapshot_progress progress;
    struct held_records held;

    records_hold_all(records, &held);

    struct snapshot_writer *writer = snapshot_writer_new(held, datacenter, node);
    while ((progress = snapshot_write_some(writer, out, err)) == SNAPSHOT_MORE) {
    }
    snapshot_writer_free(writer);
    return progress == SNAPSHOT_DONE;
}

bool salvage_folder(struct data_folder *folder, struct buffer *out, void (*lost)(const char *key),
                    struct error *err)
{
    static const struct store_listener listener = { .received = keep, .damaged = leave_out };
    const char *path = data_folder_records_path(folder);
    struct salvage salvage = { .lost = lost };

    if (access(path, F_OK) != 0)
        return failure(err, ERR_NOT_FOUND, "there is no %s; give a lone gateway's --data-dir",
                       path);
    records_init(&salvage.records);

    char *node = data_folder_node(folder, NULL, err);
    char *datacenter = node ? data_folder_datacenter(folder, NULL, err) : NULL;
    bool ok = datacenter != NULL && sqlite_file_read(path, &listener, &salvage, err) &&
              write_all(&salvage.records, datacenter, node, out, err);
    free(node);
    free(datacenter);
    records_fini(&salvage.records);
    return ok;
}
