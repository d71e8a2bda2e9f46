#include "store/batch.h"

#include <utlist.h>

#include "base/text.h"
#include "store/replica.h"
#include "store/review.h"

/* Rounds are gathered into steps of at least this many actions, each applied in one go. */
#define LEAST_STEP 256

struct deferred_rounds {
    bool (*step)(void *arg, struct batch *batch);
    void (*release)(void *arg);
    void *arg;
    struct deferred_rounds *prev, *next;
};

static void append_escaped(struct buffer *key, const char *part)
{
    while (*part != '\0') {
        size_t plain = strcspn(part, "/%");

        buffer_append(key, part, plain);
        part += plain;
        if (*part != '\0')
            buffer_append(key, *part++ == '/' ? "%2F" : "%25", 3);
    }
}

char *db_key(const char *const *parts)
{
    struct buffer key = { 0 };

    for (size_t i = 0; parts[i] != NULL; i++) {
        if (i > 0)
            buffer_append(&key, "/", 1);
        append_escaped(&key, parts[i]);
    }
    return buffer_release(&key);
}

bool db_key_is_membership(const char *key)
{
    return text_has_prefix(key, DB_MEMBERSHIP_PREFIX);
}

struct batch *batch_new(const struct records *records, struct write *write)
{
    struct batch *batch = NEW(struct batch);

    batch->records = records;
    batch->write = write;
    batch->base_index = records->index;
    batch->step = 1;
    return batch;
}

static void set_change(struct batch *batch, struct entry *change, bool is_void)
{
    struct entry *earlier = entry_set_put(&batch->changes, change);

    if (earlier != NULL && earlier->record.modify_index != batch->step)
        entry_set_move_to_end(&batch->changes, change);
    change->is_void = is_void;
    change->record.modify_index = batch->step;
    batch->count += !is_void;
    batch->count -= earlier != NULL && !earlier->is_void;
    entry_release(earlier);
}

static void put_checked(struct batch *batch, const char *key, struct bytes value, bool is_void)
{
    struct entry *entry = NULL;

    if (text_is_valid(bytes_of_string(key)))
        entry = entry_new(records_table_of(batch->records, key), key, value, &batch->spoilt_by);
    else
        error_set(&batch->spoilt_by, ERR_INVALID, "its name is not valid UTF-8");
    if (entry != NULL) {
        set_change(batch, entry, is_void);
        return;
    }
    error_prefix(&batch->spoilt_by, "record %s", key);
    batch->spoilt_by.kind = ERR_INVALID;
    batch->spoilt = true;
}

void batch_put_packed(struct batch *batch, char *key, struct bytes value)
{
    const struct entry *present = entry_set_get(&batch->records->entries, key);
    bool same = present != NULL && bytes_equal(present->record.value, value);

    if (!same || batch->keeps_voids || entry_set_get(&batch->changes, key) != NULL)
        put_checked(batch, key, value, same);
    free(key);
}

void batch_put(struct batch *batch, char *key, const void *message)
{
    batch->packed.len = 0;
    pb_pack(&batch->packed, message);
    batch_put_packed(batch, key, buffer_bytes(&batch->packed));
}

void batch_remove(struct batch *batch, char *key)
{
    bool absent = entry_set_get(&batch->records->entries, key) == NULL;

    if (!absent || entry_set_get(&batch->changes, key) != NULL)
        set_change(batch, entry_new_removal(records_table_of(batch->records, key), key), absent);
    free(key);
}

void batch_touch(struct batch *batch, const struct record *record)
{
    if (batch->keeps_voids && entry_set_get(&batch->changes, record->key) == NULL)
        put_checked(batch, record->key, record->value, true);
}

void batch_raise_index(struct batch *batch, uint64_t index)
{
    if (index > batch->records->index)
        batch->least_index = MAX(batch->least_index, index);
}

size_t batch_count(const struct batch *batch)
{
    return batch->count;
}

struct arena *batch_arena(struct batch *batch)
{
    return &batch->scratch;
}

void batch_continue(struct batch *batch)
{
    batch->continues = true;
}

size_t batch_round(const struct batch *batch)
{
    return batch->round;
}

void batch_defer(struct batch *batch, bool (*step)(void *arg, struct batch *batch),
                 void (*release)(void *arg), void *arg)
{
    struct deferred_rounds *deferred = NEW(struct deferred_rounds);

    *deferred = (struct deferred_rounds){ .step = step, .release = release, .arg = arg };
    DL_APPEND(batch->deferred, deferred);
}

static void drop_first_deferred(struct batch *batch)
{
    struct deferred_rounds *first = batch->deferred;

    DL_DELETE(batch->deferred, first);
    first->release(first->arg);
    free(first);
}

void batch_run_deferred(struct batch *batch)
{
    if (!batch->deferred->step(batch->deferred->arg, batch))
        drop_first_deferred(batch);
}

void batch_next_round(struct batch *batch)
{
    arena_fini(&batch->scratch);
    batch->continues = false;
    batch->round++;
    if (batch->changes.count - batch->step_began_at >= LEAST_STEP) {
        batch->step_began_at = batch->changes.count;
        batch->step++;
    }
}

void batch_tag(struct batch *batch, uint64_t tag)
{
    batch->tag = tag;
}

struct write *batch_postpone(struct batch *batch)
{
    batch->postponed = true;
    return batch->write;
}

void batch_vouch(struct batch *batch)
{
    batch->vouched_for = true;
}

void batch_clear(struct batch *batch)
{
    while (batch->deferred != NULL)
        drop_first_deferred(batch);
    entry_set_fini(&batch->changes);
    batch->count = batch->least_index = batch->tag = 0;
}

void batch_free(struct batch *batch)
{
    if (batch == NULL)
        return;
    batch_clear(batch);
    arena_fini(&batch->scratch);
    buffer_fini(&batch->packed);
    free(batch);
}
