/* A hash table from strings to pointers that keeps the order of insertion. Its hash is keyed, since
 * peers choose many of the keys. Zeroed means empty. For the loop's thread only.
 *
 * The map copies keys and never owns values. */
#pragma once

#include "base/base.h"

struct map {
    struct map_entry *entries; /* Oldest first. */
    struct map_buckets *buckets;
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

/* For other tables whose keys come from outside. It differs from one process to the next. */
uint32_t map_hash(const char *key, size_t len);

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

/* A walk that survives any change, and the end of its map, for work that is done in slices. It
 * meets once each entry that stays throughout, and may meet those that are added. Zeroed means
 * stopped. It must not move while it is open. */
struct map_walk {
    struct map_cursor cursor; /* Its key lasts as long as that entry. */
    struct map_walk *prev, *next;
};

/* Stops it first, if it is open. */
void map_walk_start(struct map_walk *walk, const struct map *map);
/* At the end, returns NULL and stops the walk. */
void *map_walk_next(struct map_walk *walk);
void map_walk_stop(struct map_walk *walk);
