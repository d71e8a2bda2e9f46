/* The catalog has two entries for each instance, and many maps of one entry, so both are small. */
#include "base/map.h"

#include <utlist.h>

#include "base/id.h"
#include "base/siphash.h"

struct map_entry {
    struct map_entry *prev, *next, *next_in_bucket;
    void *value;
    uint32_t hash;
    char key[];
};

struct map_buckets {
    uint32_t entry_count, count; /* The second is a power of two. */
    struct map_entry *heads[];
};

static struct map_walk *open_walks;

uint32_t map_hash(const char *key, size_t len)
{
    static uint64_t secret[2];

    if (secret[0] == 0)
        random_bytes(secret, sizeof(secret));
    return (uint32_t)siphash(secret, bytes_of(key, len));
}

static struct map_entry **bucket_of(const struct map *map, uint32_t hash)
{
    return &map->buckets->heads[hash & (map->buckets->count - 1)];
}

/* The link that points at this key's entry, or else the NULL that ends its bucket. */
static struct map_entry **find(const struct map *map, const char *key, uint32_t hash)
{
    struct map_entry **link = bucket_of(map, hash);

    while (*link != NULL && ((*link)->hash != hash || !streq((*link)->key, key)))
        link = &(*link)->next_in_bucket;
    return link;
}

static void grow(struct map *map)
{
    uint32_t entry_count = (uint32_t)map_count(map), count = MAX(2 * entry_count, 2);
    struct map_entry *entry;

    free(map->buckets);
    map->buckets = xcalloc(1, sizeof(*map->buckets) + count * sizeof(void *));
    *map->buckets = (struct map_buckets){ .entry_count = entry_count, .count = count };
    DL_FOREACH(map->entries, entry) {
        struct map_entry **bucket = bucket_of(map, entry->hash);

        entry->next_in_bucket = *bucket;
        *bucket = entry;
    }
}

void *map_get(const struct map *map, const char *key)
{
    if (map->entries == NULL)
        return NULL;

    const struct map_entry *entry = *find(map, key, map_hash(key, strlen(key)));
    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    size_t len = strlen(key);
    uint32_t hash = map_hash(key, len);

    if (map->buckets == NULL || map->buckets->entry_count == map->buckets->count)
        grow(map);

    struct map_entry **link = find(map, key, hash), *entry = *link;
    if (entry == NULL) {
        entry = *link = xmalloc(MAX(offsetof(struct map_entry, key) + len + 1, sizeof(*entry)));
        *entry = (struct map_entry){ .hash = hash };
        memcpy(entry->key, key, len + 1);
        DL_APPEND(map->entries, entry);
        map->buckets->entry_count++;
    }
    void *old = entry->value;
    entry->value = value;
    return old;
}

static void *entry_free(struct map_entry *entry)
{
    void *value = entry->value;
    struct map_walk *walk;

    DL_FOREACH(open_walks, walk) {
        if (walk->cursor.next == entry)
            walk->cursor.next = entry->next;
    }
    free(entry);
    return value;
}

void *map_remove(struct map *map, const char *key)
{
    if (map->entries == NULL)
        return NULL;

    struct map_entry **link = find(map, key, map_hash(key, strlen(key))), *entry = *link;
    if (entry == NULL)
        return NULL;
    *link = entry->next_in_bucket;
    DL_DELETE(map->entries, entry);
    if (--map->buckets->entry_count == 0)
        map_fini(map, NULL);
    return entry_free(entry);
}

size_t map_count(const struct map *map)
{
    return map->buckets ? map->buckets->entry_count : 0;
}

void *map_first(const struct map *map)
{
    return map->entries ? map->entries->value : NULL;
}

void map_fini(struct map *map, void (*free_value)(void *))
{
    struct map_entry *entry = map->entries;

    free(map->buckets);
    *map = (struct map){ 0 };
    for (struct map_entry *next; entry != NULL; entry = next) {
        next = entry->next;
        if (free_value != NULL)
            free_value(entry->value);
        entry_free(entry);
    }
}

static int compare_entries(const void *a, const void *b)
{
    const struct map_entry *left = *(void *const *)a, *right = *(void *const *)b;

    return strcmp(left->key, right->key);
}

void **map_sorted(const struct map *map)
{
    void **sorted = xcalloc(map_count(map) + 1, sizeof(void *));
    size_t count = 0;

    for (struct map_entry *entry = map->entries; entry != NULL; entry = entry->next)
        sorted[count++] = entry;
    qsort(sorted, count, sizeof(void *), compare_entries);
    for (size_t i = 0; i < count; i++)
        sorted[i] = ((struct map_entry *)sorted[i])->value;
    return sorted;
}

void *map_next(struct map_cursor *cursor)
{
    const struct map_entry *entry = cursor->next;

    if (entry == NULL)
        return NULL;
    *cursor = (struct map_cursor){ .next = entry->next, .key = entry->key };
    return entry->value;
}

void map_walk_start(struct map_walk *walk, const struct map *map)
{
    map_walk_stop(walk);
    walk->cursor.next = map->entries;
    DL_APPEND(open_walks, walk);
}

void *map_walk_next(struct map_walk *walk)
{
    void *value = map_next(&walk->cursor);

    if (value == NULL)
        map_walk_stop(walk);
    return value;
}

void map_walk_stop(struct map_walk *walk)
{
    if (walk->prev != NULL)
        DL_DELETE(open_walks, walk);
    *walk = (struct map_walk){ 0 };
}
