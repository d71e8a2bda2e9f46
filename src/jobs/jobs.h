/* Tasks and their jobs, as the rest of the gateway sees them. */
#pragma once

#include <jansson.h>

#include "provision/rpc.h"

struct catalog;
struct config;
struct db;
struct jobs;

/* Before the db is opened and the cluster started. Every gateway has one, with or without a control
 * listener, since any may come to lead. */
NEVER_NULL struct jobs *jobs_new(struct db *db, struct catalog *catalog, struct cluster *cluster);
/* After db_close(), and after the control listener is freed and the cluster has stopped. */
void jobs_free(struct jobs *jobs);

void jobs_serve(struct jobs *jobs, const struct rpc_port *port);

/* Judges the `task` blocks of a configuration. An error begins "FILE:LINE: ". */
MUST_USE bool jobs_check_tasks(const struct config *config, struct error *err);
/* Makes them this member's tasks, at any time. They have passed the check, and are copied. */
void jobs_set_tasks(struct jobs *jobs, const struct config *config);

#define JOB_LAST_LINES UINT64_MAX

/* New references, from this member's records. The list is oldest first within each task:
 * [{"ID", "Task", "State", "Attempts", "Worker", "Error", "QueuedAt", "StartedAt", "EndedAt",
 * "RetryAt"}]. */
json_t *jobs_all_json(const struct jobs *jobs);
/* One job also has "LogLines", which counts all that were written; a page of those that follow line
 * number `after`, "Log": [{"Number", "Time", "Source", "Level", "Text"}]; and "Resources": [{"ID",
 * "Status", "Action", "ProviderID", "Error"}]. It is NULL if there is no such job. */
json_t *jobs_one_json(const struct jobs *jobs, const char *id, uint64_t after);
