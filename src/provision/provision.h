/* Desired state and jobs, as the rest of the gateway sees them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct access;
struct catalog;
struct cluster;
struct config;
struct db;
struct grpc_server;
struct peerstream;
struct provisioner;

/* Call it after peerstream_new(), and before the db is opened and the cluster started. Every
 * gateway has one, with or without a control listener, since any may come to lead. */
NEVER_NULL struct provisioner *provision_new(struct db *db, struct catalog *catalog,
                                             struct cluster *cluster,
                                             struct peerstream *peerstream);
/* After db_close(), and after the control listener is freed and the cluster has stopped. */
void provision_free(struct provisioner *provisioner);

/* Adds the Provisioner's methods to the control listener. `access` is read at each call. */
void provision_serve(struct provisioner *provisioner, struct grpc_server *control,
                     const struct access *access);

/* Judges the `task` blocks of a configuration. An error begins "FILE:LINE: ". */
MUST_USE bool provision_check_tasks(const struct config *config, struct error *err);
/* Makes them this member's tasks, at any time. They have passed the check, and are copied. */
void provision_set_tasks(struct provisioner *provisioner, const struct config *config);

/* New references, from this member's records. The list is oldest first within each task:
 * [{"ID", "Task", "State", "Attempts", "Worker", "Error", "QueuedAt", "StartedAt", "EndedAt",
 * "RetryAt"}]. One job also has its last lines and the latest state of each resource:
 * "Log": [{"Time", "Source", "Level", "Text"}], "Resources": [{"ID", "Status", "Action",
 * "ProviderID", "Error"}]. It is NULL if there is no such job. */
json_t *provision_jobs_json(const struct provisioner *provisioner);
json_t *provision_job_json(const struct provisioner *provisioner, const char *id);
