/* When each scope last changed, in a fixed amount of memory. Scopes may share a slot, which only
 * makes one of them seem to have changed later than it did. */
#pragma once

#include "store/db.h"

struct history;

/* Everything counts as changed at `index`. The caller frees it. */
NEVER_NULL struct history *history_new(uint64_t index);
void history_note(struct history *history, struct scope scope, uint64_t index);
/* No write that overlaps `scope` was noted at a later index. */
uint64_t history_last_change(const struct history *history, struct scope scope);
