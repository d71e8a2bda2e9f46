/* A gateway that is started under another node name takes its services with it. */
#pragma once

#include "catalog/catalog.h"

/* For a `prepare` whose scope covers both nodes. Moves what was registered with the gateway, by its
 * agent routes, --config or apply, and leaves what others registered on that node by name. An ID
 * that `self` has already keeps what it has. */
MUST_USE bool stage_rename(const struct catalog *catalog, struct batch *batch, const char *former,
                           const Wire__Node *self, struct error *err);
