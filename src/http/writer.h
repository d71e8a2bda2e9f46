/* Describes a JSON value once, and makes either its text or a jansson tree of it. The text is far
 * quicker, which counts when a reply lists 100,000 instances. Zeroed, it makes text.
 *
 * A key is NULL in a list and at the top. Strings are valid text. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"

struct writer {
    bool makes_tree;
    struct buffer text;
    json_t *tree;    /* For the caller to release. */
    json_t *open[8]; /* The lists and objects that are not closed yet. */
    size_t depth;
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
json_t *written_tree(write_fn *write, const void *item);
