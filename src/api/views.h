/* The catalog as JSON, in the shapes that Consul's clients expect.
 * A peer's settings are applied: its `wan` addresses, and critical checks while it is stale. */
#pragma once

#include "catalog/catalog.h"
#include "http/writer.h"

/* The item of the first is a node, and of the second a shown_check. */
write_fn write_node, write_check;
/* These take an instance, and write: {"Node", "Service", "Checks"}, as in /v1/health/service; the
 * "Service" of that; node and service in one flat object, as in /v1/catalog/service. */
write_fn write_health_entry, write_service, write_catalog_entry;

/* As write_service() and write_check(), but each returns a new reference. The check is a local one,
 * and `instance` is the one that it belongs to, or NULL for a node's. */
json_t *view_service(const struct instance *instance);
json_t *view_check(const struct check *check, const struct instance *instance);

struct shown_check {
    const Wire__Check *message;
    const struct record *record;
    const struct instance *instance; /* NULL for a local node's. */
};

struct shown_checks {
    struct shown_check *items; /* For the caller to free. */
    size_t count;
};

/* An instance's checks with its node's first, or only those of a local node. Each run is by ID. */
struct shown_checks checks_of_instance(const struct instance *instance);
struct shown_checks checks_of_node(const struct node *node);
enum health shown_health(const struct shown_check *check);

/* CreateIndex and ModifyIndex. `record` may be NULL. */
void write_indexes(struct writer *writer, const struct record *record);

/* The fields that a filter may name in each of those: see filter.h. */
extern const char node_shape[], service_shape[], check_shape[], health_entry_shape[],
    catalog_entry_shape[];
