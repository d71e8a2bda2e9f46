#include "store/entry.h"

#include "base/loop.h"

struct message_cache {
    struct arena messages;
    struct buffer entries; /* Each is held. */
    struct timer *empty;
};

static size_t retired_bytes;

static struct entry *entry_of(const struct record *record)
{
    return record ? CONTAINER_OF(record, struct entry, record) : NULL;
}

static size_t size_of(const struct entry *entry)
{
    return (size_t)(entry->record.value.data - (const uint8_t *)entry) + entry->record.value.len;
}

/* The arena of an entry's own message lies just before it. */
static size_t arena_size(const struct added_table *added, bool is_removal)
{
    return added == NULL || added->table->stays_packed || is_removal ? 0 : sizeof(struct arena);
}

static struct entry *allocate(const struct added_table *added, const char *key, struct bytes value,
                              bool is_removal)
{
    size_t before = arena_size(added, is_removal), fixed = offsetof(struct entry, key_and_value);
    size_t key_size = strlen(key) + 1;
    char *block = xmalloc(before + MAX(fixed + key_size + value.len, sizeof(struct entry)));
    struct entry *entry = (struct entry *)(block + before);

    memset(block, 0, before + fixed);
    entry->record.key = memcpy(entry->key_and_value, key, key_size);
    entry->record.value = bytes_of(entry->key_and_value + key_size, value.len);
    if (value.len > 0)
        memcpy(entry->key_and_value + key_size, value.data, value.len);
    entry->added = added;
    entry->references = 1;
    entry->is_removal = is_removal;
    return entry;
}

static void keep_cached(struct entry *entry)
{
    struct message_cache *cache = entry->added->cache;

    entry->references++;
    buffer_append(&cache->entries, &entry, sizeof(struct entry *));
    if (!timer_is_pending(cache->empty))
        timer_start(cache->empty, 0);
}

struct entry *entry_new(const struct added_table *added, const char *key, struct bytes value,
                        struct error *err)
{
    struct entry *entry = allocate(added, key, value, false);

    if (added == NULL)
        return entry;

    const struct table *table = added->table;
    entry->record.message =
        table->stays_packed ? pb_unpack_unbounded(&added->cache->messages, table->type, value, err)
                            : pb_unpack_stored((struct arena *)entry - 1, table->type, value, err);
    if (entry->record.message == NULL) {
        entry_release(entry);
        return NULL;
    }
    if (table->stays_packed)
        keep_cached(entry);
    return entry;
}

struct entry *entry_new_removal(const struct added_table *added, const char *key)
{
    return allocate(added, key, bytes_of(NULL, 0), true);
}

void entry_release(struct entry *entry)
{
    if (entry == NULL)
        return;
    entry->references--;
    if (entry->references != 0)
        return;

    size_t before = arena_size(entry->added, entry->is_removal);
    if (before > 0)
        arena_fini((struct arena *)entry - 1);
    if (entry->is_retired)
        retired_bytes -= size_of(entry);
    free((char *)entry - before);
}

void entry_retire(struct entry *entry)
{
    if (entry == NULL)
        return;
    entry->is_retired = true;
    retired_bytes += size_of(entry);
    entry_release(entry);
}

size_t entries_retired_bytes(void)
{
    return retired_bytes;
}

struct action entry_action(const struct entry *entry)
{
    const struct record *record = &entry->record;
    enum action_kind put =
        record->create_index == record->modify_index ? ACTION_CREATE : ACTION_UPDATE;

    return (struct action){
        .kind = entry->is_removal ? ACTION_REMOVE : put,
        .key = record->key,
        .value = record->value,
        .create_index = record->create_index,
        .modify_index = record->modify_index,
    };
}

const void *record_message(const struct record *record)
{
    struct entry *entry = entry_of(record);

    if (record->message == NULL) {
        entry->record.message = pb_unpack_again(&entry->added->cache->messages,
                                                entry->added->table->type, record->value);
        keep_cached(entry);
    }
    return record->message;
}

const struct record *record_variant(const struct record *like, const void *message)
{
    struct buffer packed = { 0 };
    struct error impossible;

    pb_pack(&packed, message);

    struct entry *entry =
        allocated(entry_new(entry_of(like)->added, like->key, buffer_bytes(&packed), &impossible));
    entry->record.create_index = like->create_index;
    entry->record.modify_index = like->modify_index;
    buffer_fini(&packed);
    return &entry->record;
}

const struct record *record_hold(const struct record *record)
{
    if (record != NULL)
        entry_of(record)->references++;
    return record;
}

void record_release(const struct record *record)
{
    entry_release(entry_of(record));
}

static void on_turn_over(void *cache)
{
    message_cache_empty(cache);
}

struct message_cache *message_cache_new(void)
{
    struct message_cache *cache = NEW(struct message_cache);

    cache->empty = timer_new(on_turn_over, cache);
    return cache;
}

void message_cache_empty(struct message_cache *cache)
{
    struct entry **entries = (struct entry **)cache->entries.data;

    for (size_t i = 0; i < cache->entries.len / sizeof(struct entry *); i++) {
        entries[i]->record.message = NULL;
        entry_release(entries[i]);
    }
    buffer_fini(&cache->entries);
    arena_fini(&cache->messages);
}

void message_cache_free(struct message_cache *cache)
{
    message_cache_empty(cache);
    timer_free(cache->empty);
    free(cache);
}
