/* The one error convention: a function that can fail returns false or NULL and fills its last
 * argument. The text names the cause and, where there is one, the next step. It becomes an HTTP
 * status, a gRPC code or an exit status only at the edge. */
#pragma once

#include "base/base.h"

enum error_kind {
    ERR_INVALID = 1, /* The input is wrong. */
    ERR_NOT_FOUND,
    ERR_CONFLICT,    /* The input is fine, but the present state forbids it. */
    ERR_DENIED,      /* Wrong or missing credentials. */
    ERR_LIMIT,       /* Past a documented limit. */
    ERR_UNAVAILABLE, /* May work later: no leader, no link, shutting down. */
    ERR_INTERNAL,    /* Our disk or a library failed. */
};

struct error {
    enum error_kind kind;
    char text[512]; /* Valid UTF-8 with no control characters, whatever went into it. */
};

void error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "context: " before the text. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Both are false, for `return failure(err, ERR_INVALID, "...")`. */
#define failure(err, kind, ...) (error_set(err, kind, __VA_ARGS__), false)
#define failure_in(err, ...) (error_prefix(err, __VA_ARGS__), false)
