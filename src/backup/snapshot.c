#include "backup/snapshot.h"

#include <arpa/inet.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "store/store.h"

#define MAGIC "PEERSNAP"
#define MAX_INDEX ((uint64_t)1 << 52) /* Leaves room below 2^53, where JSON readers lose count. */

enum {
    RECORD_KEY = 1,
    RECORD_VALUE = 2
};

static void put_be32(struct buffer *out, size_t value)
{
    uint32_t wire = htonl((uint32_t)value);

    buffer_append(out, &wire, sizeof(wire));
}

static void put_message(struct buffer *out, const void *message)
{
    put_be32(out, protobuf_c_message_get_packed_size(message));
    pb_pack(out, message);
}

static void count_record(void *arg, const struct record *record)
{
    Snapshot__Header *header = arg;

    header->record_count += !db_key_is_membership(record->key);
}

static void put_record(void *out, const struct record *record)
{
    Snapshot__Record saved = SNAPSHOT__RECORD__INIT;

    saved.key = (char *)record->key;
    saved.value = pb_binary(record->value);
    if (!db_key_is_membership(record->key))
        put_message(out, &saved);
}

struct blob *snapshot_take(const struct db *db, const char *datacenter, const char *node,
                           struct error *err)
{
    Snapshot__Header header = SNAPSHOT__HEADER__INIT;
    struct buffer out = { 0 };
    struct blob *file = NULL;

    header.index = db_index(db);
    header.taken_at_ms = clock_wall();
    header.datacenter = (char *)datacenter;
    header.node = (char *)node;
    header.version = PEERSTREAM_VERSION;
    db_walk(db, count_record, &header);
    buffer_append(&out, MAGIC, strlen(MAGIC));
    put_be32(&out, STORE_FORMAT);
    put_message(&out, &header);
    db_walk(db, put_record, &out);
    if (out.len + SHA256_SIZE <= MAX_SNAPSHOT) {
        file = blob_new(out.len + SHA256_SIZE);
        memcpy(file->data, out.data, out.len);
        sha256(buffer_bytes(&out), file->data + out.len);
    } else {
        error_set(err, ERR_LIMIT,
                  "the records are over a snapshot's limit of %zu MiB; back up the store itself",
                  MAX_SNAPSHOT / MIB);
    }
    buffer_fini(&out);
    return file;
}

static bool damaged(struct error *err, const char *how)
{
    return failure(err, ERR_INVALID, "the snapshot is damaged (%s); use another copy", how);
}

/* The format is judged first, since a later one may be summed in another way. */
static bool take_envelope(struct bytes data, struct bytes *contents, struct error *err)
{
    struct bytes in = data, magic;
    uint8_t sum[SHA256_SIZE];
    uint32_t format;

    if (!take_bytes(&in, strlen(MAGIC), &magic) || !bytes_equal(magic, bytes_of_string(MAGIC)))
        return failure(err, ERR_INVALID,
                       "this is not a peerstream snapshot, or its start is damaged; use a file "
                       "from `peerstream snapshot save`");
    if (!take_be32(&in, &format) || in.len < SHA256_SIZE)
        return damaged(err, "it is cut short");
    if (format > STORE_FORMAT)
        return failure(err, ERR_INVALID,
                       "the snapshot has the newer format %u, and this peerstream reads up to "
                       "format %d; upgrade it",
                       format, STORE_FORMAT);
    *contents = bytes_of(in.data, in.len - SHA256_SIZE);
    sha256(bytes_of(data.data, data.len - SHA256_SIZE), sum);
    if (format == 0 || memcmp(sum, contents->data + contents->len, SHA256_SIZE) != 0)
        return damaged(err, "its checksum is wrong, so it was cut short or altered");
    return true;
}

static bool take_message(struct bytes *in, struct bytes *message)
{
    uint32_t len;

    return take_be32(in, &len) && take_bytes(in, len, message);
}

static bool take_record(struct snapshot *snapshot, struct bytes *in)
{
    struct bytes message, key, *value = ARENA_NEW(&snapshot->arena, struct bytes);

    if (!take_message(in, &message) || !pb_find(message, RECORD_KEY, &key) || key.len == 0 ||
        !text_is_valid(key))
        return false;
    if (!pb_find(message, RECORD_VALUE, value))
        *value = bytes_of_string("");

    char *name = xstrndup((const char *)key.data, key.len);
    bool ok = !db_key_is_membership(name) && map_put(&snapshot->records, name, value) == NULL;
    free(name);
    return ok;
}

bool snapshot_read(struct snapshot *snapshot, struct bytes data, struct error *err)
{
    struct bytes in, packed;

    if (!take_envelope(data, &in, err))
        return false;
    if (take_message(&in, &packed))
        snapshot->header = pb_unpack(&snapshot->arena, &snapshot__header__descriptor, packed, err);

    const Snapshot__Header *header = snapshot->header;
    if (header == NULL || header->index > MAX_INDEX || header->taken_at_ms <= 0)
        return damaged(err, "its header cannot be read");
    while (in.len > 0) {
        if (!take_record(snapshot, &in))
            return damaged(err, "a record cannot be read");
    }
    if (map_count(&snapshot->records) != header->record_count)
        return damaged(err, "records are missing");
    return true;
}

void snapshot_fini(struct snapshot *snapshot)
{
    map_fini(&snapshot->records, NULL);
    arena_fini(&snapshot->arena);
    snapshot->header = NULL;
}
