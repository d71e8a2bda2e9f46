/* Building up messages in an arena, and finding stored ones. */
#pragma once

#include "base/arena.h"

struct db;

/* Adds to a repeated field of pointers that only this macro has filled. */
#define LIST_ADD(arena, message, field, item)                                                      \
    do {                                                                                           \
        (message)->field =                                                                         \
            arena_grow(arena, (message)->field, (message)->n_##field, sizeof(void *));             \
        (message)->field[(message)->n_##field++] = (item);                                         \
    } while (0)

/* A copy of valid text, cut between characters to at most `limit` bytes. */
NEVER_NULL char *text_cut(struct arena *arena, const char *text, size_t limit);

/* Takes `key`. The record's message, or NULL. */
const void *stored_message(const struct db *db, char *key);
