#include "base/map.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "base/id.h"

static unsigned keyed_hash(const void *key, size_t len);

#define HASH_FUNCTION(key, len, hash) ((hash) = keyed_hash(key, len))
#define uthash_malloc(size) xmalloc(size)
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static EVP_MAC_CTX *siphash_new(void)
{
    uint8_t secret[16];
    size_t size = sizeof(uint64_t);
    unsigned compression_rounds = 1, final_rounds = 3;
    const OSSL_PARAM siphash_1_3[] = {
        OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &size),
        OSSL_PARAM_uint(OSSL_MAC_PARAM_C_ROUNDS, &compression_rounds),
        OSSL_PARAM_uint(OSSL_MAC_PARAM_D_ROUNDS, &final_rounds),
        OSSL_PARAM_END,
    };
    EVP_MAC *mac = allocated(EVP_MAC_fetch(NULL, "SIPHASH", NULL));
    EVP_MAC_CTX *context = allocated(EVP_MAC_CTX_new(mac));

    EVP_MAC_free(mac);
    random_bytes(secret, sizeof(secret));
    if (!EVP_MAC_init(context, secret, sizeof(secret), siphash_1_3))
        abort();
    return context;
}

static unsigned keyed_hash(const void *key, size_t len)
{
    static EVP_MAC_CTX *siphash;
    uint64_t hash = 0;

    if (siphash == NULL)
        siphash = siphash_new();
    if (!EVP_MAC_init(siphash, NULL, 0, NULL) || !EVP_MAC_update(siphash, key, len) ||
        !EVP_MAC_final(siphash, (uint8_t *)&hash, NULL, sizeof(hash)))
        abort();
    return (unsigned)hash;
}

static struct map_entry *find(const struct map *map, const char *key)
{
    struct map_entry *entry;

    HASH_FIND(hh, map->entries, key, strlen(key), entry);
    return entry;
}

void *map_get(const struct map *map, const char *key)
{
    const struct map_entry *entry = find(map, key);

    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    size_t len = strlen(key);
    unsigned hash = keyed_hash(key, len);
    struct map_entry *entry;

    HASH_FIND_BYHASHVALUE(hh, map->entries, key, len, hash, entry);
    if (entry == NULL) {
        entry = xcalloc(1, sizeof(*entry) + len + 1);
        memcpy(entry->key, key, len + 1);
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->entries, entry->key, len, hash, entry);
    }
    void *old = entry->value;
    entry->value = value;
    return old;
}

void *map_remove(struct map *map, const char *key)
{
    struct map_entry *entry = find(map, key);

    if (entry == NULL)
        return NULL;
    void *value = entry->value;
    HASH_DELETE(hh, map->entries, entry);
    free(entry);
    return value;
}

size_t map_count(const struct map *map)
{
    return HASH_COUNT(map->entries);
}

void *map_first(const struct map *map)
{
    return map->entries ? map->entries->value : NULL;
}

void map_fini(struct map *map, void (*free_value)(void *))
{
    struct map_entry *entry = map->entries;

    HASH_CLEAR(hh, map->entries);
    for (struct map_entry *next; entry != NULL; entry = next) {
        next = entry->hh.next;
        if (free_value != NULL)
            free_value(entry->value);
        free(entry);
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

    for (struct map_entry *entry = map->entries; entry != NULL; entry = entry->hh.next)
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
    *cursor = (struct map_cursor){ .next = entry->hh.next, .key = entry->key };
    return entry->value;
}
