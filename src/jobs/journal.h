/* A job's log, or its state updates: numbered entries, stored in chunks so that adding one is a
 * small write. Past a size, the oldest chunks are dropped. */
#pragma once

#include "jobs/internal.h"

#define CHUNK_TABLE "chunk"
#define MAX_JOURNAL MIB

enum journal_kind {
    JOURNAL_LOG,    /* Of LogLine. */
    JOURNAL_STATES, /* Of StateUpdate. */
};

const Stored__Journal *journal_of(const Stored__Job *job, enum journal_kind kind);

/* Set the first five, and zero the rest. One write adds at most half of MAX_JOURNAL. */
struct journal_writer {
    const struct db *db;
    struct batch *batch;
    const char *job_id;
    enum journal_kind kind;
    Stored__Journal *journal; /* Within the job's record, which the caller puts. */

    Stored__Chunk *chunk; /* The last one, once it is being added to. */
    size_t chunk_bytes;
};

/* The message's number is journal->entries + 1. */
void journal_append(struct journal_writer *writer, const void *message);
void journal_flush(struct journal_writer *writer);
void journal_remove(struct batch *batch, const Stored__Job *job, enum journal_kind kind);

/* Zeroed is the start. `after` may be set to skip entries. */
struct journal_cursor {
    uint64_t chunk;
    uint64_t after; /* The number of the entry last returned. */
};

/* The next entry, packed, and borrowed until the next commit. False at the end. */
bool journal_next(const struct db *db, const Stored__Job *job, enum journal_kind kind,
                  struct journal_cursor *cursor, struct bytes *entry);
