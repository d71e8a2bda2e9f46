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
    json_t *root; /* An object, or a list. NULL until all is parsed. */
    struct document_parser *parser;
    struct map lines; /* Of objects, by address, and of their keys. */
    struct arena arena;
    struct document *next;
};

/* Errors begin "NAME:LINE: ". The text is copied. */
MUST_USE struct document *document_open(const char *name, struct bytes text, struct error *err);
/* Parses one more value or bracket. Call it until it fails, or there is a root. */
MUST_USE bool document_step(struct document *document, struct error *err);
/* Frees a small part of a document that is no longer needed. False once little is left. */
bool document_shed(struct document *document);
void document_free(struct document *document); /* Accepts NULL. */

/* The line of that key in any spelling, or else of the object. Zero if it is not from here. */
int document_line(const struct document *document, const json_t *object, const char *key);
