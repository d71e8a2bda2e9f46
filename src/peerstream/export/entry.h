/* What of an instance leaves the cluster. */
#pragma once

#include "catalog/grants.h"

/* Appends the instance as a wire.Entry. False, with nothing appended, if it must not leave: it was
 * relayed to us, and has made its one hop. */
bool entry_encode(struct buffer *out, const struct instance *instance, const char *datacenter);
