/* How the authority's record changes. Each result lives in `arena` and borrows from `old`. */
#pragma once

#include "authority.pb-c.h"
#include "base/arena.h"
#include "base/error.h"

NEVER_NULL Authority__Record *authority_record_new(struct arena *arena, const char *datacenter);

/* Adds a next root that signs from `signs_at`. If there is one, its date can only come closer. */
NEVER_NULL Authority__Record *
authority_record_rotate(struct arena *arena, const Authority__Record *old, int64_t signs_at);

/* Whether the date calls for authority_record_advance(). */
bool authority_record_is_due(const Authority__Record *record);

/* Drops expired cross-certificates. If the next root is due or `acknowledged`, the signing root
 * cross-signs it and retires. */
MUST_USE Authority__Record *authority_record_advance(struct arena *arena,
                                                     const Authority__Record *old,
                                                     bool acknowledged, struct error *err);
