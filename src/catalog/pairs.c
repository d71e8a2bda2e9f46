#include "catalog/pairs.h"

/* Both kinds of pair begin with their key, so one sort serves for both. */
_Static_assert(offsetof(Wire__Pair, key) == offsetof(Wire__TaggedAddress, key), "keys differ");

struct placed {
    void *pair;
    size_t position;
};

static const char *key_of(const void *pair)
{
    return *(char *const *)((const char *)pair + offsetof(Wire__Pair, key));
}

static int compare_placed(const void *a, const void *b)
{
    const struct placed *left = a, *right = b;
    int order = strcmp(key_of(left->pair), key_of(right->pair));

    if (order != 0)
        return order;
    return left->position < right->position ? -1 : 1;
}

static void normalise(void **pairs, size_t *count)
{
    if (*count < 2)
        return;
    struct placed *sorted = xcalloc(*count, sizeof(*sorted));
    size_t kept = 0;

    for (size_t i = 0; i < *count; i++)
        sorted[i] = (struct placed){ .pair = pairs[i], .position = i };
    qsort(sorted, *count, sizeof(*sorted), compare_placed);
    for (size_t i = 0; i < *count; i++) {
        if (i + 1 == *count || !streq(key_of(sorted[i].pair), key_of(sorted[i + 1].pair)))
            pairs[kept++] = sorted[i].pair;
    }
    *count = kept;
    free(sorted);
}

void pairs_normalise(Wire__Pair **pairs, size_t *count)
{
    normalise((void **)pairs, count);
}

void tagged_addresses_normalise(Wire__TaggedAddress **addresses, size_t *count)
{
    normalise((void **)addresses, count);
}

const char *pairs_get(Wire__Pair *const *pairs, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (streq(pairs[i]->key, key))
            return pairs[i]->value;
    }
    return NULL;
}

void pairs_set(struct arena *arena, Wire__Pair ***pairs, size_t *count, const char *key,
               const char *value)
{
    Wire__Pair **grown = ARENA_ARRAY(arena, Wire__Pair *, *count + 1);
    Wire__Pair *pair = ARENA_NEW(arena, Wire__Pair);

    wire__pair__init(pair);
    pair->key = (char *)key;
    pair->value = (char *)value;
    for (size_t i = 0; i < *count; i++)
        grown[i] = (*pairs)[i];
    grown[(*count)++] = pair;
    pairs_normalise(grown, count);
    *pairs = grown;
}
