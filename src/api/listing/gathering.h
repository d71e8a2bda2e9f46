/* Collects the rows of one version of the catalog, in small steps, while the catalog goes on
 * changing. It walks all that is selected, and then takes again whatever has changed meanwhile. At
 * the moment when nothing is left, the newest row of each instance is that instance as it is. */
#pragma once

#include "api/listing/rows.h"
#include "api/listing/selection.h"

struct gathering;

/* About how many rows it would look at. */
size_t gathering_extent(const struct catalog *catalog, const struct selection *selection);

/* All three are borrowed. */
NEVER_NULL struct gathering *gathering_new(const struct catalog *catalog,
                                           const struct selection *selection, struct rows *rows);
void gathering_free(struct gathering *gathering); /* Accepts NULL. */

/* What the catalog's observer hears. `service` is NULL for a node, and `name` is then the node's,
 * and otherwise the instance's key. */
void gathering_note_change(struct gathering *gathering, const char *peer, const char *service,
                           const char *name);

/* False at the moment of the version. */
bool gathering_take_some(struct gathering *gathering);
/* After that: false once the rows are sorted, and only those of the version remain. */
bool gathering_order_some(struct gathering *gathering);
/* And then: the date since which a peer that has rows is without a link, the oldest, or zero. */
int64_t gathering_unlinked_at(const struct gathering *gathering);
