#include "jobs/journal.h"

#include <inttypes.h>
#include <stdio.h>

/* A chunk is full at either. */
#define CHUNK_SIZE (8 * KIB)
#define CHUNK_ENTRIES ((size_t)256)

static char *chunk_key(const char *job_id, enum journal_kind kind, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, number);
    return DB_KEY(CHUNK_TABLE, job_id, kind == JOURNAL_LOG ? "log" : "states", text);
}

const Stored__Journal *journal_of(const Stored__Job *job, enum journal_kind kind)
{
    return kind == JOURNAL_LOG ? job->log : job->states;
}

static size_t chunk_size(const Stored__Chunk *chunk)
{
    size_t size = 0;

    for (size_t i = 0; chunk != NULL && i < chunk->n_entries; i++)
        size += chunk->entries[i].len;
    return size;
}

static bool is_full(const Stored__Chunk *chunk, size_t size)
{
    return size >= CHUNK_SIZE || chunk->n_entries >= CHUNK_ENTRIES;
}

static const Stored__Chunk *stored_chunk(const struct journal_writer *writer, uint64_t number)
{
    return stored_message(writer->db, chunk_key(writer->job_id, writer->kind, number));
}

static void put_chunk(const struct journal_writer *writer)
{
    batch_put(writer->batch,
              chunk_key(writer->job_id, writer->kind, writer->journal->end_chunk - 1),
              writer->chunk);
}

/* Goes on with a copy of `last`, or begins a new chunk if that is NULL. */
static void open_chunk(struct journal_writer *writer, const Stored__Chunk *last)
{
    struct arena *arena = batch_arena(writer->batch);
    Stored__Chunk *chunk = ARENA_NEW(arena, Stored__Chunk);
    size_t kept = last != NULL ? last->n_entries : 0;

    stored__chunk__init(chunk);
    chunk->entries = ARENA_ARRAY(arena, ProtobufCBinaryData, CHUNK_ENTRIES);
    chunk->first_entry = writer->journal->entries + 1 - kept;
    for (; chunk->n_entries < kept; chunk->n_entries++)
        chunk->entries[chunk->n_entries] = last->entries[chunk->n_entries];
    if (last == NULL)
        writer->journal->end_chunk++;
    writer->chunk = chunk;
    writer->chunk_bytes = chunk_size(chunk);
}

void journal_append(struct journal_writer *writer, const void *message)
{
    size_t len = protobuf_c_message_get_packed_size(message);
    uint8_t *packed = arena_alloc(batch_arena(writer->batch), len);

    if (writer->chunk == NULL) {
        const Stored__Chunk *last = stored_chunk(writer, writer->journal->end_chunk - 1);

        open_chunk(writer, last != NULL && !is_full(last, chunk_size(last)) ? last : NULL);
    } else if (is_full(writer->chunk, writer->chunk_bytes)) {
        put_chunk(writer);
        open_chunk(writer, NULL);
    }
    protobuf_c_message_pack(message, packed);
    writer->chunk->entries[writer->chunk->n_entries++] = pb_binary(bytes_of(packed, len));
    writer->chunk_bytes += len;
    writer->journal->bytes += len;
    writer->journal->entries++;
}

void journal_flush(struct journal_writer *writer)
{
    Stored__Journal *journal = writer->journal;

    if (writer->chunk == NULL)
        return;
    put_chunk(writer);
    while (journal->bytes > MAX_JOURNAL && journal->first_chunk + 1 < journal->end_chunk) {
        journal->bytes -= chunk_size(stored_chunk(writer, journal->first_chunk));
        batch_remove(writer->batch,
                     chunk_key(writer->job_id, writer->kind, journal->first_chunk++));
    }
}

void journal_remove(struct batch *batch, const Stored__Job *job, enum journal_kind kind)
{
    const Stored__Journal *journal = journal_of(job, kind);

    for (uint64_t number = journal->first_chunk; number < journal->end_chunk; number++)
        batch_remove(batch, chunk_key(job->job->id, kind, number));
}

bool journal_next(const struct db *db, const Stored__Job *job, enum journal_kind kind,
                  struct journal_cursor *cursor, struct bytes *entry)
{
    const Stored__Journal *journal = journal_of(job, kind);

    if (cursor->after >= journal->entries)
        return false;
    for (cursor->chunk = MAX(cursor->chunk, journal->first_chunk);
         cursor->chunk < journal->end_chunk; cursor->chunk++) {
        const Stored__Chunk *chunk =
            stored_message(db, chunk_key(job->job->id, kind, cursor->chunk));
        if (chunk == NULL)
            continue;

        uint64_t number = MAX(cursor->after + 1, chunk->first_entry);
        if (number - chunk->first_entry < chunk->n_entries) {
            *entry = pb_bytes(chunk->entries[number - chunk->first_entry]);
            cursor->after = number;
            return true;
        }
    }
    return false;
}
