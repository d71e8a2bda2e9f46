/* The lists of /ui, a page at a time, since a hub has too many rows to send them all. Each takes
 * `offset` and `limit`, and answers {"Total": N, "Rows": [...]}. */
#pragma once

#include "api/api.h"
#include "peerstream/report.h"

/* False if it has refused the request. */
MUST_USE bool ui_read_query(struct request *request, struct page_query *query);

/* These take `search`, and the first also `state`; see peering_page(). */
void ui_list_peerings(struct request *request);
void ui_list_imports(struct request *request);
/* Every local service, and those that are exported but do not exist. */
void ui_list_exports(struct request *request);

/* Those of `service`, the worst first: ours, or as imported from `peer`, or as exported `to` one.
 */
void ui_list_instances(struct request *request);
