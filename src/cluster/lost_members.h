/* Nobody runs the checks of a member that is lost or removed. So the leader gives each instance of
 * that member's agent one more check, which is critical, and takes it away when the member is back.
 */
#pragma once

#include "cluster/private.h"

struct lost_members;

NEVER_NULL struct lost_members *lost_members_new(struct cluster *cluster, struct catalog *catalog);
void lost_members_free(struct lost_members *lost); /* After db_close(). Accepts NULL. */

/* For when the members or the leader have changed. */
void lost_members_review(struct lost_members *lost);
