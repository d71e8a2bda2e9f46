/* A hash table from strings to pointers that keeps the order of insertion. It is uthash with a
 * keyed hash, since peers choose many of the keys. Zeroed means empty. For the loop's thread only.
 *
 * The map copies keys and never owns values. */
#pragma once

#include "base/base.h"

struct map {
    struct map_entry *entries;
};

void *map_get(const struct map *map, const char *key);
/* `value` is not NULL. Returns the value that it replaces, which keeps its place, or NULL. */
void *map_put(struct map *map, const char *key, void *value);
/* Returns the value that was there, or NULL. */
void *map_remove(struct map *map, const char *key);
size_t map_count(const struct map *map);
/* The oldest value, or NULL. */
void *map_first(const struct map *map);
/* Empties the map. `free_value` may be NULL. */
void map_fini(struct map *map, void (*free_value)(void *));

/* The values in the order of their keys, ending with NULL. The caller frees the array. */
NEVER_NULL void **map_sorted(const struct map *map);

struct map_cursor {
    struct map_entry *next;
    const char *key; /* Of the value last returned. */
};

void *map_next(struct map_cursor *cursor);

/* Sets `value`, declared by the caller, to each value in turn; MAP_KEY(value) is its key. The body
 * may remove that entry and no other. */
#define MAP_FOREACH(map, value)                                                                    \
    for (struct map_cursor value##_cursor = { (map)->entries, NULL };                              \
         ((value) = map_next(&value##_cursor)) != NULL;)
#define MAP_KEY(value) (value##_cursor.key)
