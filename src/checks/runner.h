/* Runs the checks that have a probe: those of this gateway's node, and on the leader those of every
 * node that is no member. It follows the catalog's records, so it does not matter who wrote them,
 * or whether that was before a restart. */
#pragma once

#include "catalog/catalog.h"

struct cluster;
struct runner;

/* Before the db is opened and the cluster started. */
NEVER_NULL struct runner *runner_new(struct db *db, struct catalog *catalog,
                                     struct cluster *cluster);
void runner_free(struct runner *runner); /* After db_close(). */

/* These two act sooner than the records do, and also while nothing can be written. They do nothing
 * for a check that is not run here. */

/* A check is being registered again, as when its service has restarted: its TTL and its time until
 * deregistering start again. */
void runner_restart(struct runner *runner, const char *node, const char *id);
/* A TTL check was reported on, so its time starts again. */
void runner_renew(struct runner *runner, const char *node, const char *id);
