/* How gRPC writes a status and a timeout in header fields. */
#pragma once

#include "base/arena.h"
#include "grpc/status.h"
#include "h2/fields.h"

void fields_add_status(struct fields *fields, const struct grpc_status *status);
/* Never fails: what cannot be read is left out. The status lives in `arena`. */
struct grpc_status fields_get_status(const struct fields *fields, struct arena *arena);

void fields_add_timeout(struct fields *fields, int64_t ms);
/* In milliseconds, rounded up; NEVER if absent or malformed. */
int64_t fields_get_timeout(const struct fields *fields);

/* Whether the content type is gRPC's. */
bool fields_are_grpc(const struct fields *fields);
