/* Memory that is freed all at once: a decoded message, or one being built. Zeroed means empty. */
#pragma once

#include "base/base.h"

struct arena {
    struct arena_chunk *chunks;
    size_t used; /* Bytes handed out so far. */
};

/* Zeroed. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
NEVER_NULL void *arena_copy(struct arena *arena, const void *data, size_t size);
NEVER_NULL char *arena_strdup(struct arena *arena, const char *text);
NEVER_NULL char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* `array`, which is empty or came from here and holds `count` items, with room for one more. */
NEVER_NULL void *arena_grow(struct arena *arena, void *array, size_t count, size_t size);
void arena_fini(struct arena *arena);

/* Makes room for `size` more bytes in one piece, for an arena that will be kept for long. */
void arena_reserve(struct arena *arena, size_t size);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (count) * sizeof(type)))
