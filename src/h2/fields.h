/* Header fields. */
#pragma once

#include "base/bytes.h"

#define FIELD_OVERHEAD 32 /* What each counts against a limit: RFC 9113, section 6.5.2. */

/* Names and values in turn, each with a NUL after it. Zeroed means empty. */
struct fields {
    struct buffer text;
};

/* Neither holds a NUL. */
void fields_add(struct fields *fields, struct bytes name, struct bytes value);
void fields_add_text(struct fields *fields, const char *name, const char *value);
/* The first value of that name, or NULL. Borrowed until the next change. */
const char *fields_get(const struct fields *fields, const char *name);
/* Steps through the fields; `*position` starts at 0. */
bool fields_next(const struct fields *fields, size_t *position, const char **name,
                 const char **value);
void fields_fini(struct fields *fields);
