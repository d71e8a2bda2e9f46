/* The methods of proto/cluster.proto. */
#pragma once

#include "base/base.h"

#define JOIN_PATH "/cluster.Membership/Join"
#define LEAVE_PATH "/cluster.Membership/Leave"
#define RESOLVE_PATH "/cluster.Membership/ResolveAddress"
#define FOLLOW_PATH "/cluster.Leader/Follow"
#define FORWARD_PATH "/cluster.Leader/Forward"
#define ASK_PATH "/cluster.Leader/Ask"

/* The largest write is a restore. */
#define MAX_MEMBER_MESSAGE (1024 * MIB)
