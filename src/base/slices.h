/* The one way to do work that grows with the data: in small steps, between which the loop goes on.
 * All waking work shares one slice of each turn, so many long jobs hold the loop no longer than
 * one.
 */
#pragma once

#include "base/base.h"

/* A slice ends at whichever comes first. The count is what tests and simulations see. */
#define SLICE_MAX_US 4000
#define SLICE_MAX_STEPS 2048

struct sliced_work;

/* `step` does one small unit, such as one instance or one peer, and returns whether more is ready
 * to be done. Anything may have changed between two steps. `name` is a literal, for the warning
 * about a long turn. The work starts out asleep. */
NEVER_NULL struct sliced_work *sliced_work_new(const char *name, bool (*step)(void *arg),
                                               void *arg);
/* Has `step` called, never from within this call, until it returns false. */
void sliced_work_wake(struct sliced_work *work);
bool sliced_work_is_awake(const struct sliced_work *work);
/* Accepts NULL, and may be called from any step. */
void sliced_work_free(struct sliced_work *work);

/* How many slices have been run, and how much work exists now. */
uint64_t slices_run(void);
size_t slices_work_count(void);
