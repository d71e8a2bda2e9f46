/* What of an instance leaves the cluster. */
#pragma once

#include "catalog/catalog.h"

/* In a relayed instance's metadata: the peer that we have it from. */
#define ORIGIN_META_KEY "peerstream-origin"

/* Appends the instance as a wire.Entry. False, with nothing appended, if it must not leave: it was
 * relayed to us, and has made its one hop. */
bool entry_encode(struct buffer *out, const struct instance *instance, const char *datacenter);
