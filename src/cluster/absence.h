/* Nobody runs the checks of a member that is lost or removed. So the leader gives each instance of
 * that member's agent one more check, which is critical, and takes it away when the member is back.
 */
#pragma once

#include "cluster/private.h"

struct absence;

NEVER_NULL struct absence *absence_new(struct cluster *cluster, struct catalog *catalog);
void absence_free(struct absence *absence); /* After db_close(). Accepts NULL. */

/* For when the members or the leader have changed. */
void absence_review(struct absence *absence);
