/* Runs every check of one node that has a probe. It follows the catalog's records, so it does not
 * matter who wrote them, or whether that was before a restart. */
#pragma once

#include "catalog/catalog.h"

struct runner;

/* Before the db is opened. `node` is borrowed. */
NEVER_NULL struct runner *runner_new(const char *node, struct db *db, struct catalog *catalog);
void runner_free(struct runner *runner); /* After db_close(). */

/* A check is being registered again, as when its service has restarted: its TTL and its time until
 * deregistering start again. Does nothing for a new ID. */
void runner_restart(struct runner *runner, const char *id);

/* A TTL check was reported on, so its time starts again. Does nothing for any other ID. */
void runner_renew(struct runner *runner, const char *id);
