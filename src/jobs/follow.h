/* The readers of GetLog and GetStateUpdate. Each holds only its place in the stored journal, so a
 * slow one costs a small backlog and delays nobody. */
#pragma once

#include "jobs/internal.h"

NEVER_NULL struct followers *followers_new(struct db *db);
void followers_free(struct followers *followers); /* Once their calls have closed. */

/* Some job has changed. */
void followers_wake(struct followers *followers);
