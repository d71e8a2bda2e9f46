/* The index of reads that show peerings. A stream comes and goes without a commit, yet the index
 * must rise for that too, or a client that is between two queries would miss it. */
#pragma once

#include "api/api.h"

struct peering_changes;

/* `changed` hears of a peering once the index has risen for it, or has failed to. */
NEVER_NULL struct peering_changes *
peering_changes_new(const struct api *api, void (*changed)(void *arg, const char *name), void *arg);
void peering_changes_free(struct peering_changes *changes); /* After db_close(). */

/* The caller may give it to a client. */
uint64_t peering_changes_index(struct peering_changes *changes);
