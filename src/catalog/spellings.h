/* Names in any letter case. */
#pragma once

#include "catalog/catalog.h"

/* A name in lower case. One that is too long for any service stays too long. */
struct folded {
    char text[LONGEST_NAME + 2];
};

struct folded fold(const char *name);

/* Finds a value of a map by its key in any letter case. It remembers only the keys that have a
 * capital, so it costs nothing where names are lower-case. Zeroed means empty. */
struct spellings {
    struct map by_lower_case; /* Each value is a map of the keys that are spelt so. */
};

void spellings_add(struct spellings *spellings, const char *key, void *value);
void spellings_remove(struct spellings *spellings, const char *key);
/* `map` is the one whose keys were added. An exact match is preferred. */
void *spellings_find(const struct spellings *spellings, const struct map *map, const char *key);
