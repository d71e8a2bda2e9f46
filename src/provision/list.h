/* Building up messages in an arena. */
#pragma once

#include "base/arena.h"

/* Adds to a repeated field of pointers that only this macro has filled. */
#define LIST_ADD(arena, message, field, item)                                                      \
    do {                                                                                           \
        (message)->field =                                                                         \
            arena_grow(arena, (message)->field, (message)->n_##field, sizeof(void *));             \
        (message)->field[(message)->n_##field++] = (item);                                         \
    } while (0)

/* A copy of valid text, cut between characters to at most `limit` bytes. */
NEVER_NULL char *text_cut(struct arena *arena, const char *text, size_t limit);
