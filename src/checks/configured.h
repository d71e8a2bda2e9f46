/* Brings a node and its --config services and checks into the catalog, trying until it can. */
#pragma once

#include "checks/agent.h"

struct configured;

/* Before db_open(). The node is borrowed. */
NEVER_NULL struct configured *configured_new(const Wire__Node *node, struct db *db,
                                             const struct catalog *catalog, const struct auth *auth,
                                             struct cluster *cluster);
void configured_free(struct configured *configured); /* After db_close(). */

/* Nothing is written before this. It may be called again. */
void configured_start(struct configured *configured);

/* See agent_configure(). */
void configured_set(struct configured *configured, const struct config *config, agent_done_fn *done,
                    void *arg);
