/* Every record of a db in one run of bytes, whichever store holds them, but for those that say who
 * is a member. It includes private keys and secrets. proto/snapshot.proto has the layout. */
#pragma once

#include "snapshot.pb-c.h"
#include "store/db.h"

#define MAX_SNAPSHOT (1024 * MIB)

/* Both directions work a small piece at a time, for the caller to slice. */
enum snapshot_progress {
    SNAPSHOT_MORE,
    SNAPSHOT_DONE,
    SNAPSHOT_FAILED,
};

struct snapshot_writer;

/* Takes the records. The strings are copied. */
NEVER_NULL struct snapshot_writer *snapshot_writer_new(struct held_records records,
                                                       const char *datacenter, const char *node);
/* Appends to `out`, which may be emptied in between. It fails only before the first byte, if the
 * snapshot would be too large to restore. */
MUST_USE enum snapshot_progress snapshot_write_some(struct snapshot_writer *writer,
                                                    struct buffer *out, struct error *err);
void snapshot_writer_free(struct snapshot_writer *writer);

struct saved_record {
    struct bytes key, value;
};

/* Set `data`, which is borrowed, and zero the rest. */
struct snapshot {
    struct bytes data;
    /* Once it is read: */
    const Snapshot__Header *header;
    struct saved_record *records;
    size_t count;

    struct evp_md_ctx_st *sum;
    struct bytes unsummed, unread;
    uint32_t *index; /* Places in `records`, from 1, by the hash of their keys. */
    size_t index_size;
    struct arena arena;
};

/* Both check all of the data. */
MUST_USE enum snapshot_progress snapshot_read_some(struct snapshot *snapshot, struct error *err);
MUST_USE bool snapshot_read(struct snapshot *snapshot, struct error *err);
bool snapshot_has(const struct snapshot *snapshot, const char *key);
void snapshot_fini(struct snapshot *snapshot);
