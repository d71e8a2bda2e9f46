/* Describes a JSON value once, and either makes its text or tells a listener, such as a filter, of
 * each piece. No tree is made, which counts when a reply lists 100,000 instances. Zeroed, it makes
 * text.
 *
 * A key is NULL in a list and at the top. Strings are valid text. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"

enum piece_kind {
    PIECE_OBJECT,
    PIECE_LIST,
    PIECE_OBJECT_END,
    PIECE_LIST_END,
    PIECE_STRING,
    PIECE_NUMBER,
    PIECE_BOOL,
    PIECE_LITERAL, /* null, or a number with a fraction. */
};

struct json_piece {
    enum piece_kind kind;
    const char *key;
    const char *text;
    int64_t number; /* Or 0 or 1. */
};

struct writer {
    struct buffer text;
    bool after_value;

    void (*listen)(void *arg, const struct json_piece *piece);
    void *arg;
};

void write_object(struct writer *writer, const char *key);
void write_object_end(struct writer *writer);
void write_list(struct writer *writer, const char *key);
void write_list_end(struct writer *writer);

void write_string(struct writer *writer, const char *key, const char *value);
/* Leaves the key out if the value is NULL or empty. */
void write_unless_empty(struct writer *writer, const char *key, const char *value);
void write_strings(struct writer *writer, const char *key, char *const *values, size_t count);
void write_number(struct writer *writer, const char *key, int64_t value);
void write_bool(struct writer *writer, const char *key, bool value);
void write_null(struct writer *writer, const char *key);
void write_json(struct writer *writer, const char *key, const json_t *value);

/* Writes one item. */
typedef void write_fn(struct writer *writer, const char *key, const void *item);

/* A new reference. */
NEVER_NULL json_t *written_tree(write_fn *write, const void *item);
