/* What nearly every file needs: attributes, units and allocation.
 *
 * Allocation never fails; it aborts. Every input is bounded before memory is taken for it and
 * every acknowledged write is on disk, so a restart is the safe answer to a full machine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define UNUSED __attribute__((unused))
#define NEVER_NULL __attribute__((returns_nonnull))

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* A zeroed `type` on the heap. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t len);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);

/* Passes on what a library allocated, and aborts if that is NULL. */
NEVER_NULL void *allocated(void *pointer);

/* Frees *slot and stores a copy of `text`, which may be NULL or the old value. */
void replace_string(char **slot, const char *text);

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* protobuf-c leaves an absent string "", and our own structs leave it NULL. */
static inline bool is_empty(const char *text)
{
    return text == NULL || text[0] == '\0';
}
