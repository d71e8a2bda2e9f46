/* Services summed up for /ui, a page at a time, since a hub has too many to send them all.
 *
 * Both take `search`, `offset` and `limit`, and answer {"Total": N, "Rows": [{"Name", "Peer",
 * "Passing", "Warning", "Critical", "Stale", "Consumers", "ConsumerCount"}]}. */
#pragma once

#include "http/request.h"

void ui_list_imports(struct request *request);
/* Every local service, and those that are exported but do not exist. */
void ui_list_exports(struct request *request);
