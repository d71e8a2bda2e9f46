/* Header fields, and how gRPC writes a status and a timeout in them. */
#pragma once

#include "base/arena.h"
#include "grpc/status.h"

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

void fields_add_status(struct fields *fields, const struct grpc_status *status);
/* Never fails: what cannot be read is left out. The status lives in `arena`. */
struct grpc_status fields_get_status(const struct fields *fields, struct arena *arena);

void fields_add_timeout(struct fields *fields, int64_t ms);
/* In milliseconds, rounded up; NEVER if absent or malformed. */
int64_t fields_get_timeout(const struct fields *fields);

/* Whether the content type is gRPC's. */
bool fields_are_grpc(const struct fields *fields);
