#include "store/entry_set.h"

#include "base/map.h"

/* There are always more buckets than half the capacity, which is a power of two. */
static struct entry **bucket_of(const struct entry_set *set, uint32_t hash)
{
    size_t bucket = hash & (set->capacity - 1);

    return &set->buckets[bucket < set->bucket_count ? bucket : bucket - set->capacity / 2];
}

/* What points to the key's entry, or else ends its bucket. */
static struct entry **link_to(const struct entry_set *set, const char *key, uint32_t hash)
{
    struct entry **link = bucket_of(set, hash);

    while (*link != NULL && ((*link)->hash != hash || !streq((*link)->key_and_value, key)))
        link = &(*link)->same_bucket;
    return link;
}

static void add_bucket(struct entry_set *set)
{
    if (set->bucket_count == set->capacity) {
        set->capacity = MAX(2 * set->capacity, 1);
        set->all = xreallocarray(set->all, set->capacity, sizeof(struct entry *));
        set->buckets = xreallocarray(set->buckets, set->capacity, sizeof(struct entry *));
    }
    size_t added = set->bucket_count++, split = added - set->capacity / 2;

    set->buckets[added] = NULL;

    struct entry *entry = set->buckets[split];
    set->buckets[split] = NULL;
    for (struct entry *next; entry != NULL; entry = next) {
        struct entry **bucket = bucket_of(set, entry->hash);

        next = entry->same_bucket;
        entry->same_bucket = *bucket;
        *bucket = entry;
    }
}

struct entry *entry_set_get(const struct entry_set *set, const char *key)
{
    return set->count > 0 ? *link_to(set, key, map_hash(key, strlen(key))) : NULL;
}

struct entry *entry_set_put(struct entry_set *set, struct entry *entry)
{
    if (set->count == set->bucket_count)
        add_bucket(set);
    entry->hash = map_hash(entry->record.key, strlen(entry->record.key));

    struct entry **link = link_to(set, entry->record.key, entry->hash), *old = *link;
    entry->same_bucket = old ? old->same_bucket : NULL;
    entry->slot = old ? old->slot : (uint32_t)set->count++;
    *link = set->all[entry->slot] = entry;
    return old;
}

struct entry *entry_set_remove(struct entry_set *set, const char *key)
{
    if (set->count == 0)
        return NULL;

    struct entry **link = link_to(set, key, map_hash(key, strlen(key))), *old = *link;
    if (old == NULL)
        return NULL;
    *link = old->same_bucket;
    set->all[old->slot] = set->all[--set->count];
    set->all[old->slot]->slot = old->slot;
    return old;
}

void entry_set_move_to_end(struct entry_set *set, struct entry *entry)
{
    if (set->count == set->bucket_count)
        add_bucket(set);
    set->all[entry->slot] = NULL;
    entry->slot = (uint32_t)set->count++;
    set->all[entry->slot] = entry;
}

void entry_set_fini(struct entry_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        entry_release(set->all[i]);
    entry_set_forget(set);
}

void entry_set_forget(struct entry_set *set)
{
    free(set->all);
    free(set->buckets);
    *set = (struct entry_set){ 0 };
}
