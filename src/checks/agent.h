/* What an agent does for its node: this gateway's own, or the one that the present actor's token
 * names, which then needs no agent of its own. */
#pragma once

#include "catalog/catalog.h"
#include "config/config.h"

struct agent;
struct auth;
struct cluster;

/* Call it after cluster_new() and before cluster_start(). It runs the checks that it finds on its
 * node, which enters the catalog at `node_address` with its first write. */
NEVER_NULL struct agent *agent_new(const char *node_address, struct db *db, struct catalog *catalog,
                                   const struct auth *auth, struct cluster *cluster);
/* After db_close(), and before the gRPC channels are flushed. Accepts NULL. */
void agent_free(struct agent *agent);

/* The node that is acted on, as it would enter the catalog. It borrows from the present actor. */
Wire__Node agent_node(const struct agent *agent);
/* One of its instances, or NULL with ERR_NOT_FOUND. */
const struct instance *agent_find_service(const struct agent *agent, const char *id,
                                          struct error *err);

/* Each function below copies its arguments, unless it says otherwise, and calls `done` once, maybe
 * before it returns. With no error the change is durable and readable. */
typedef void agent_done_fn(void *arg, const struct error *err);

/* In one write, makes the services and checks of the gateway's own node that come from --config
 * exactly those of `config`, which may be empty. That is borrowed until `done`, before which there
 * is no second call. A check that was there keeps its status. It waits until the cluster is ready,
 * and tries again while there is no leader, so ERR_UNAVAILABLE means that the agent was freed. */
void agent_configure(struct agent *agent, const struct config *config, agent_done_fn *done,
                     void *arg);

/* The service's other checks stay, unless `replace_checks` is set. */
void agent_register_service(struct agent *agent, const struct service_definition *definition,
                            bool replace_checks, agent_done_fn *done, void *arg);
void agent_deregister_service(struct agent *agent, const char *id, agent_done_fn *done, void *arg);

void agent_register_check(struct agent *agent, const Stored__Check *check, agent_done_fn *done,
                          void *arg);
void agent_deregister_check(struct agent *agent, const char *id, agent_done_fn *done, void *arg);

/* Reports on a TTL check, and starts its time again. */
void agent_update_check(struct agent *agent, const char *id, enum health health, const char *output,
                        agent_done_fn *done, void *arg);

/* Adds or removes a critical check on a service, or on the node if `service_id` is NULL. */
void agent_set_maintenance(struct agent *agent, const char *service_id, bool enable,
                           const char *reason, agent_done_fn *done, void *arg);
