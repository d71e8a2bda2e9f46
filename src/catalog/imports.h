/* The record actions that change imports. Their scope is the area "peer/NAME", with the service as
 * its item. */
#pragma once

#include "catalog/catalog.h"

/* The entry has a node and a service, and is normalised. Returns its import_size(). */
size_t import_put(struct batch *batch, const char *peer, const char *service,
                  const Wire__Entry *entry, struct digest digest);
void import_remove(struct batch *batch, const struct instance *instance);
/* Both accept NULL. */
void import_remove_service(struct batch *batch, const struct service *service);
void import_remove_source(struct batch *batch, const struct source *source);

/* Of its record, key and value. */
size_t import_size(const struct instance *instance);
struct digest import_digest(const struct instance *instance);
