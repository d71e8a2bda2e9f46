/* The maps of proto/catalog.proto, kept sorted by key with each key once. */
#pragma once

#include "base/arena.h"
#include "catalog.pb-c.h"

/* Sorts in place. Of pairs with one key, the last wins. */
void pairs_normalise(Wire__Pair **pairs, size_t *count);
void tagged_addresses_normalise(Wire__TaggedAddress **addresses, size_t *count);

/* NULL if absent. */
const char *pairs_get(Wire__Pair *const *pairs, size_t count, const char *key);

/* Points *pairs at a new array in `arena` that also has this pair. The strings are borrowed. */
void pairs_set(struct arena *arena, Wire__Pair ***pairs, size_t *count, const char *key,
               const char *value);
