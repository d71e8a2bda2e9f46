/* How the audit trail tells of this folder's records. See struct table. */
#pragma once

#include "store/db.h"

struct description describe_peering(struct arena *arena, const void *message);
struct description describe_enrolment(struct arena *arena, const void *message);
