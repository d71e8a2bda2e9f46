/* Keeps a ledger's items in step with the exports, and with what the peer says that it holds. */
#pragma once

#include "peerstream/export/ledger.h"

/* Does nothing unless the ledger needs a review. */
void review_all(struct ledger *ledger);
void review_service(struct ledger *ledger, const char *service);

/* A draft peer may hold these from an earlier stream. Those no longer exported get a DELETE. */
void review_leftovers(struct ledger *ledger, char *const *services, size_t count);

/* Resuming, under the extension. A message that was not asked for is ignored. */
void review_summary(struct ledger *ledger, const Wire__Summary *summary);
void review_inventory(struct ledger *ledger, const Wire__Inventory *inventory);
