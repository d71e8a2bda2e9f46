#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    SMALLEST_CHUNK = 960,
    LARGEST_CHUNK = 64 * 1024,
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t size, used;
    alignas(uint64_t) uint8_t data[];
};

void arena_reserve(struct arena *arena, size_t size)
{
    struct arena_chunk *chunk = xmalloc(sizeof(*chunk) + size);

    *chunk = (struct arena_chunk){ .next = arena->chunks, .size = size };
    arena->chunks = chunk;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + alignof(uint64_t) - 1) & ~(alignof(uint64_t) - 1);
    if (arena->chunks == NULL || arena->chunks->size - arena->chunks->used < size) {
        size_t growth = MIN(MAX(arena->used, SMALLEST_CHUNK), LARGEST_CHUNK);

        arena_reserve(arena, MAX(size, growth));
    }
    uint8_t *start = arena->chunks->data + arena->chunks->used;
    arena->chunks->used += size;
    arena->used += size;
    return memset(start, 0, size);
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);

    return size > 0 ? memcpy(copy, data, size) : copy;
}

void *arena_grow(struct arena *arena, void *array, size_t count, size_t size)
{
    /* It doubles, so it is full only at a power of two. */
    if ((count & (count - 1)) != 0)
        return array;

    void *larger = arena_alloc(arena, MAX(2 * count, 1) * size);
    return count > 0 ? memcpy(larger, array, count * size) : larger;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);

    size_t size = (size_t)MAX(len, 0) + 1;
    char *text = arena_alloc(arena, size);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void arena_fini(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){ 0 };
}
