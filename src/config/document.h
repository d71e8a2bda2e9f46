/* One file in HCL 1 or JSON, as a JSON value that remembers its lines.
 *
 * One grammar reads both, since jansson keeps no lines and drops all but the last of a repeated
 * key. Repeated blocks become a list. `a "b" { }` is {"a": {"b": {}}}, except at the top level,
 * where a lone label is the block's "name". */
#pragma once

#include "base/json.h"
#include "base/map.h"

struct document {
    char *name;
    json_t *root;     /* An object, or a list. */
    struct map lines; /* Of objects, by address, and of their keys. */
    struct arena arena;
    struct document *next;
};

/* NULL on failure, with an error that begins "NAME:LINE: ". */
MUST_USE struct document *document_parse(const char *name, struct bytes text, struct error *err);
void document_free(struct document *document); /* Accepts NULL. */

/* The line of that key in any spelling, or else of the object. Zero if it is not from here. */
int document_line(const struct document *document, const json_t *object, const char *key);
