/* The catalog as JSON, in the shapes that Consul's clients expect.
 * A peer's settings are applied: its `wan` addresses, and critical checks while it is stale. */
#pragma once

#include "api/row.h"
#include "http/writer.h"

#define PEER_META_KEY "peerstream-peer"

/* An import's checks are shown by ID, unless it has more than this. */
#define MOST_SORTED_CHECKS 256

/* A row with its messages unpacked, so it lasts only for this turn of the loop. It must not move.
 */
struct shown_row {
    const struct row *row;
    const Wire__Node *node;
    const Wire__Service *service; /* NULL for a node. */
    size_t check_count;           /* An instance has its node's first. */
    size_t first_own_check;

    /* For the views. */
    size_t checks_with_tags;
    Wire__Check *const *imported_checks;
    Wire__Check *sorted_checks[MOST_SORTED_CHECKS];
    Wire__Node bare_node;
};

void show_row(struct shown_row *shown, const struct row *row);

/* Each takes a shown_row, and writes: its node; {"Node", "Service", "Checks"}, as in
 * /v1/health/service; the "Service" of that; node and service in one flat object, as in
 * /v1/catalog/service. */
write_fn write_node, write_health_entry, write_service, write_catalog_entry;

/* write_health_entry() up to its first check, and after its last. */
void begin_health_entry(struct writer *writer, const char *key, const struct shown_row *shown);
void end_health_entry(struct writer *writer);

struct shown_check {
    const struct shown_row *owner;
    size_t nth;
};

write_fn write_check; /* Takes a shown_check. */
enum health shown_health(const struct shown_check *check);

/* As write_service() and write_check(), but each returns a new reference. The check is a local one,
 * and `instance` is the one that it belongs to, or NULL for a node's. `tags_spent` starts at 0
 * for each instance, and bounds how often its checks repeat its tags. */
json_t *view_service(const struct instance *instance);
json_t *view_check(const struct check *check, const struct instance *instance, size_t *tags_spent);

/* CreateIndex and ModifyIndex. `record` may be NULL. */
void write_indexes(struct writer *writer, const struct record *record);
/* For show_row(). */
void show_checks(struct shown_row *shown);

/* The fields that a filter may name in each of those: see filter.h. */
extern const char node_shape[], service_shape[], check_shape[], health_entry_shape[],
    catalog_entry_shape[];
