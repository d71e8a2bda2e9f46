#include "backup/snapshot.h"

#include <arpa/inet.h>
#include <openssl/evp.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/map.h"
#include "base/text.h"
#include "store/store.h"

#define MAGIC "PEERSNAP"
#define SUMMED_AT_A_TIME (64 * KIB)
#define RECORDS_AT_A_TIME 64
#define SMALLEST_RECORD 7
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

static EVP_MD_CTX *sum_new(void)
{
    EVP_MD_CTX *sum = allocated(EVP_MD_CTX_new());

    if (!EVP_DigestInit(sum, EVP_sha256()))
        abort();
    return sum;
}

struct snapshot_writer {
    struct held_records held;
    Snapshot__Header header;
    size_t measured, size;
    EVP_MD_CTX *sum; /* From the first byte on. */
};

static Snapshot__Record message_of(const struct record *record)
{
    Snapshot__Record saved = SNAPSHOT__RECORD__INIT;

    saved.key = (char *)record->key;
    saved.value = pb_binary(record->value);
    return saved;
}

struct snapshot_writer *snapshot_writer_new(struct held_records records, const char *datacenter,
                                            const char *node)
{
    struct snapshot_writer *writer = NEW(struct snapshot_writer);

    writer->held = records;
    snapshot__header__init(&writer->header);
    writer->header.index = records.index;
    writer->header.taken_at_ms = clock_wall();
    writer->header.datacenter = xstrdup(datacenter);
    writer->header.node = xstrdup(node);
    writer->header.version = PEERSTREAM_VERSION;
    return writer;
}

static void measure_some(struct snapshot_writer *writer)
{
    for (int n = 0; n < RECORDS_AT_A_TIME && writer->measured < writer->held.count; n++) {
        const Snapshot__Record saved = message_of(writer->held.records[writer->measured++]);

        if (!db_key_is_membership(saved.key)) {
            writer->header.record_count++;
            writer->size += sizeof(uint32_t) + snapshot__record__get_packed_size(&saved);
        }
    }
}

/* Returns whether more are left. */
static bool put_some(struct snapshot_writer *writer, struct buffer *out)
{
    for (int n = 0; n < RECORDS_AT_A_TIME; n++) {
        const struct record *record = held_records_next(&writer->held);

        if (record == NULL)
            return false;

        const Snapshot__Record saved = message_of(record);
        if (!db_key_is_membership(saved.key))
            put_message(out, &saved);
    }
    return true;
}

enum snapshot_progress snapshot_write_some(struct snapshot_writer *writer, struct buffer *out,
                                           struct error *err)
{
    size_t start = out->len;

    if (writer->measured < writer->held.count) {
        measure_some(writer);
        return SNAPSHOT_MORE;
    }
    if (writer->size > MAX_SNAPSHOT - KIB) {
        error_set(err, ERR_LIMIT,
                  "the records are over a snapshot's limit of %zu MiB; back up the store itself",
                  MAX_SNAPSHOT / MIB);
        return SNAPSHOT_FAILED;
    }
    if (writer->sum == NULL) {
        writer->sum = sum_new();
        buffer_append(out, MAGIC, strlen(MAGIC));
        put_be32(out, STORE_FORMAT);
        put_message(out, &writer->header);
    }
    bool more = put_some(writer, out);
    if (out->len > start)
        EVP_DigestUpdate(writer->sum, out->data + start, out->len - start);
    if (more)
        return SNAPSHOT_MORE;
    EVP_DigestFinal_ex(writer->sum, buffer_extend(out, SHA256_SIZE), NULL);
    return SNAPSHOT_DONE;
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
    held_records_fini(&writer->held);
    EVP_MD_CTX_free(writer->sum);
    free(writer->header.datacenter);
    free(writer->header.node);
    free(writer);
}

static bool damaged(struct error *err, const char *how)
{
    return failure(err, ERR_INVALID, "the snapshot is damaged (%s); use another copy", how);
}

/* The format is judged first, since a later one may be summed in another way. */
static bool take_envelope(struct snapshot *snapshot, struct error *err)
{
    struct bytes in = snapshot->data, magic;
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
    if (format == 0)
        return damaged(err, "it names no format");
    if (snapshot->data.len > MAX_SNAPSHOT)
        return damaged(err, "it is too long");
    snapshot->unread = bytes_of(in.data, in.len - SHA256_SIZE);
    snapshot->unsummed = bytes_of(snapshot->data.data, snapshot->data.len - SHA256_SIZE);
    snapshot->sum = sum_new();
    return true;
}

static bool sum_some(struct snapshot *snapshot, struct error *err)
{
    struct bytes *rest = &snapshot->unsummed;
    size_t len = MIN(rest->len, SUMMED_AT_A_TIME);
    uint8_t sum[SHA256_SIZE];

    EVP_DigestUpdate(snapshot->sum, rest->data, len);
    *rest = bytes_of(rest->data + len, rest->len - len);
    if (rest->len > 0)
        return true;
    EVP_DigestFinal_ex(snapshot->sum, sum, NULL);
    return memcmp(sum, rest->data, SHA256_SIZE) == 0 ||
           damaged(err, "its checksum is wrong, so it was cut short or altered");
}

static bool take_message(struct bytes *in, struct bytes *message)
{
    uint32_t len;

    return take_be32(in, &len) && take_bytes(in, len, message);
}

static bool take_header(struct snapshot *snapshot, struct error *err)
{
    const Snapshot__Header *header = NULL;
    struct bytes packed;

    if (take_message(&snapshot->unread, &packed))
        header = pb_unpack(&snapshot->arena, &snapshot__header__descriptor, packed, err);
    if (header == NULL || header->index > MAX_INDEX || header->taken_at_ms <= 0)
        return damaged(err, "its header cannot be read");
    if (header->record_count > snapshot->unread.len / SMALLEST_RECORD)
        return damaged(err, "records are missing");
    snapshot->header = header;
    snapshot->records = xreallocarray(NULL, header->record_count + 1, sizeof(struct saved_record));
    snapshot->index_size = 2 * header->record_count + 1;
    snapshot->index = xcalloc(snapshot->index_size, sizeof(uint32_t));
    return true;
}

/* Where the key is in the index, or else would go. */
static uint32_t *find(const struct snapshot *snapshot, struct bytes key)
{
    size_t at = map_hash((const char *)key.data, key.len) % snapshot->index_size;

    while (snapshot->index[at] != 0 &&
           !bytes_equal(snapshot->records[snapshot->index[at] - 1].key, key))
        at = (at + 1) % snapshot->index_size;
    return &snapshot->index[at];
}

static bool is_ever_saved(struct bytes key)
{
    size_t len = strlen(DB_MEMBERSHIP_PREFIX);

    return key.len > 0 && text_is_valid(key) &&
           (key.len < len || memcmp(key.data, DB_MEMBERSHIP_PREFIX, len) != 0);
}

static bool take_record(struct snapshot *snapshot)
{
    struct saved_record *saved = &snapshot->records[snapshot->count];
    struct bytes message;

    if (snapshot->count == snapshot->header->record_count ||
        !take_message(&snapshot->unread, &message) || !pb_find(message, RECORD_KEY, &saved->key) ||
        !is_ever_saved(saved->key))
        return false;
    if (!pb_find(message, RECORD_VALUE, &saved->value))
        saved->value = bytes_of_string("");

    uint32_t *place = find(snapshot, saved->key);
    if (*place != 0)
        return false;
    *place = (uint32_t)++snapshot->count;
    return true;
}

static bool take_some(struct snapshot *snapshot, struct error *err)
{
    for (int n = 0; n < RECORDS_AT_A_TIME && snapshot->unread.len > 0; n++) {
        if (!take_record(snapshot))
            return damaged(err, "a record cannot be read");
    }
    return snapshot->unread.len > 0 || snapshot->count == snapshot->header->record_count ||
           damaged(err, "records are missing");
}

enum snapshot_progress snapshot_read_some(struct snapshot *snapshot, struct error *err)
{
    bool ok;

    if (snapshot->sum == NULL)
        ok = take_envelope(snapshot, err);
    else if (snapshot->unsummed.len > 0)
        ok = sum_some(snapshot, err);
    else
        ok = (snapshot->header != NULL || take_header(snapshot, err)) && take_some(snapshot, err);
    if (ok)
        return snapshot->header != NULL && snapshot->unread.len == 0 ? SNAPSHOT_DONE
                                                                     : SNAPSHOT_MORE;
    snapshot_fini(snapshot); /* So that another attempt fails in the same way. */
    return SNAPSHOT_FAILED;
}

bool snapshot_read(struct snapshot *snapshot, struct error *err)
{
    enum snapshot_progress progress;

    while ((progress = snapshot_read_some(snapshot, err)) == SNAPSHOT_MORE) {
    }
    return progress == SNAPSHOT_DONE;
}

bool snapshot_has(const struct snapshot *snapshot, const char *key)
{
    return *find(snapshot, bytes_of_string(key)) != 0;
}

void snapshot_fini(struct snapshot *snapshot)
{
    EVP_MD_CTX_free(snapshot->sum);
    free(snapshot->records);
    free(snapshot->index);
    arena_fini(&snapshot->arena);
    *snapshot = (struct snapshot){ .data = snapshot->data };
}
