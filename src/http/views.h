/* The catalog as JSON, in the shapes that Consul's clients expect. Each returns a new reference.
 * A peer's settings are applied: its `wan` addresses, and critical checks while it is stale. */
#pragma once

#include <jansson.h>

#include "catalog/catalog.h"

json_t *view_node(const struct node *node);
/* The "Service" of a health entry. */
json_t *view_service(const struct instance *instance);
/* A local check. `instance` is the one that it belongs to, or NULL for a node's. */
json_t *view_check(const struct check *check, const struct instance *instance);
/* A list of the instance's checks, its node's first. */
json_t *view_checks(const struct instance *instance);
/* {"Node", "Service", "Checks"}, as in /v1/health/service. */
json_t *view_health_entry(const struct instance *instance);
/* Node and service in one flat object, as in /v1/catalog/service. */
json_t *view_catalog_entry(const struct instance *instance);

/* The fields that a filter may name in each of those: see filter.h. */
extern const char node_shape[], service_shape[], check_shape[], health_entry_shape[],
    catalog_entry_shape[];
