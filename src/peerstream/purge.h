#pragma once

#include "catalog/catalog.h"
#include "peering_records.pb-c.h"

/* Adds rounds to a write that remove a peer's imports: all, or if `settings` is not NULL, those
 * that they shut out. The write's scope must cover the area "peer/NAME". Everything is copied. */
void purge_imports(struct batch *batch, const struct catalog *catalog, const char *peer,
                   const Stored__Settings *settings);
