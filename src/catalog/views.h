/* Reading several sources as one. A view is named as a topic's peer is: NULL for our own, a peer, a
 * pattern such as "shop-*", or MERGED_VIEW. Each read costs what it returns. */
#pragma once

#include "catalog/catalog.h"

/* Each service as catalog_failover_service() has it. No peer can have this name. */
#define MERGED_VIEW "(merged)"

bool view_is_merged(const char *view);

/* The peers to fall back on, in order; they are copied. With `merge_imports`, reads that name no
 * peer see MERGED_VIEW. Call it once, before any watch. */
void catalog_set_failover(struct catalog *catalog, char *const *peers, size_t count,
                          bool merge_imports);
/* The view for a read that names no peer: NULL or MERGED_VIEW. */
const char *catalog_default_view(const struct catalog *catalog);

/* Ours if it has an instance that is not critical, or else the first such of the failover peers',
 * or else the first of them all that exists. May be NULL. */
const struct service *catalog_failover_service(const struct catalog *catalog, const char *name);

/* Both end with NULL, and the caller frees the array. They are in the order of the peers' names, or
 * for MERGED_VIEW in that of failover. */
NEVER_NULL const struct source **view_sources(const struct catalog *catalog, const char *view);
NEVER_NULL const struct service **view_services(const struct catalog *catalog, const char *view,
                                                const char *name);
