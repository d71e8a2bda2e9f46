/* The lists of /ui, a page at a time, since a hub has too many rows to send them all.
 *
 * Each takes `search`, `offset` and `limit`, and answers {"Total": N, "Rows": [...]}. A service's
 * row is {"Name", "Peer", "Passing", "Warning", "Critical", "Stale", "Consumers",
 * "ConsumerCount"}. */
#pragma once

#include "api/api.h"

/* Also takes `state`; see peering_page(). */
void ui_list_peerings(struct request *request);
void ui_list_imports(struct request *request);
/* Every local service, and those that are exported but do not exist. */
void ui_list_exports(struct request *request);
