#include "store/batch.h"

#include "base/text.h"
#include "store/replica.h"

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

/* Takes the key. A NULL change leaves the record as it is. */
static void set_change(struct batch *batch, char *key, struct entry *change)
{
    entry_free(change ? map_put(&batch->changes, key, change) : map_remove(&batch->changes, key));
    free(key);
}

static struct entry *checked_entry(struct batch *batch, const char *key, struct bytes value)
{
    struct entry *entry = NULL;

    if (text_is_valid(bytes_of_string(key)))
        entry = entry_new(batch->records, key, value, &batch->spoilt_by);
    else
        error_set(&batch->spoilt_by, ERR_INVALID, "the name %s is not valid UTF-8", key);
    if (entry == NULL) {
        batch->spoilt = true;
        batch->spoilt_by.kind = ERR_INVALID;
    }
    return entry;
}

void batch_put_packed(struct batch *batch, char *key, struct bytes value)
{
    const struct entry *present = map_get(&batch->records->entries, key);
    bool same = present != NULL && bytes_equal(present->record.value, value);

    set_change(batch, key, same ? NULL : checked_entry(batch, key, value));
}

void batch_put(struct batch *batch, char *key, const void *message)
{
    batch->packed.len = 0;
    pb_pack(&batch->packed, message);
    batch_put_packed(batch, key, buffer_bytes(&batch->packed));
}

void batch_remove(struct batch *batch, char *key)
{
    bool present = map_get(&batch->records->entries, key) != NULL;

    set_change(batch, key, present ? entry_new_removal(key) : NULL);
}

void batch_raise_index(struct batch *batch, uint64_t index)
{
    if (index > batch->records->index)
        batch->least_index = MAX(batch->least_index, index);
}

size_t batch_count(const struct batch *batch)
{
    return map_count(&batch->changes);
}

struct arena *batch_arena(struct batch *batch)
{
    return &batch->scratch;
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

void batch_clear(struct batch *batch)
{
    map_fini(&batch->changes, entry_free);
    batch->least_index = batch->tag = 0;
}

void batch_fini(struct batch *batch)
{
    batch_clear(batch);
    arena_fini(&batch->scratch);
    buffer_fini(&batch->packed);
}
