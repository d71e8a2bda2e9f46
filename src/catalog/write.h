/* The record actions that change our own nodes, instances, checks and exports, for use within a
 * write's `prepare`. Arguments are borrowed for the call, and are left unchanged.
 *
 * Each decides by what is committed, and does not see what is already in the batch. The last write
 * to an instance or check wins, and the record takes its origin. */
#pragma once

#include "catalog/catalog.h"

/* A write that changes one instance and its checks passes that ID, and one that changes more of the
 * node passes NULL. The area is in `arena`. */
struct scope node_scope(struct arena *arena, const char *node, const char *instance_id);

#define NODE_MAINTENANCE_ID "_node_maintenance"
#define SERVICE_MAINTENANCE_PREFIX "_service_maintenance:" /* And the instance's ID. */

#define EXPORTS_SCOPE ((struct scope){ .area = "exports" })

struct registration {
    /* Without an ID it keeps the one it has, or gets one that follows from its name. */
    const Wire__Node *node;
    bool respells_node; /* This write removes the node whose name differs only in letter case. */
    bool keep_node;     /* If the node exists, leave it as it is. */
    const Wire__Service *service; /* May be NULL. Its ID defaults to its name, its weights to 1. */
    /* Each is given its node, its service's name and `origin`. An empty status keeps the present
     * status and output, and is critical for a new check. */
    Stored__Check *const *checks;
    size_t check_count;
    bool replace_checks; /* Remove the service's other checks. */
    Stored__Origin origin;
    const char *owner; /* Within that origin. May be NULL. */
};

struct scope registration_scope(struct arena *arena, const struct registration *registration);

/* Adds or replaces each part. Refuses whatever a Consul peer would NACK, and a check of an instance
 * that is neither this one nor on the node already. Whoever loses a check to this registration, by
 * its ID, gets a critical one in its place, until a check is registered for it. */
MUST_USE bool catalog_register(const struct catalog *catalog, struct batch *batch,
                               const struct registration *registration, struct error *err);

/* Each accepts NULL, and removes what belongs to it too. A large node goes in later rounds. */
void catalog_remove_node(struct batch *batch, const struct node *node);
void catalog_remove_instance(struct batch *batch, const struct instance *instance);
void catalog_remove_check(struct batch *batch, const struct check *check);

/* `output` may hold any bytes: it is made valid text, and cut to 4 KiB. */
NEVER_NULL char *check_output_clean(struct arena *arena, const char *output);
/* Cleans `output` so. */
void catalog_set_status(struct batch *batch, const struct check *check, enum health health,
                        const char *output);

/* Replaces the exports entry, or with NULL removes it. An entry of ORIGIN_CONFIG yields only to
 * that origin: others get ERR_CONFLICT. */
MUST_USE bool catalog_set_exports(const struct catalog *catalog, struct batch *batch,
                                  const Stored__Exports *exports, Stored__Origin origin,
                                  struct error *err);

/* Replaces one owner's part of the exports, or with NULL removes it. Parts add to the entry, which
 * neither shows nor changes them, so they need not wait for it. */
MUST_USE bool catalog_set_exports_part(struct batch *batch, const char *owner,
                                       const Stored__Exports *exports, Stored__Origin origin,
                                       struct error *err);
