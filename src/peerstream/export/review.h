/* Keeps an outbox's items in step with the exports, and with what the peer says that it holds. */
#pragma once

#include "peerstream/export/outbox.h"

/* Does nothing unless the outbox needs a review. */
void review_all(struct outbox *outbox);
void review_service(struct outbox *outbox, const char *service);

/* A draft peer may hold these from an earlier stream. Those no longer exported get a DELETE. */
void review_leftovers(struct outbox *outbox, char *const *services, size_t count);

/* Resuming, under the extension. A message that was not asked for is ignored. */
void review_summary(struct outbox *outbox, const Wire__Summary *summary);
void review_inventory(struct outbox *outbox, const Wire__Inventory *inventory);
