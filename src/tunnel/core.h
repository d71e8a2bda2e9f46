/* The state that this folder's files share. front/ and other folders do not include this.
 *
 *   tunnels.c   the way in, and what changes elsewhere do to flows
 *   opening.c   where a new flow goes: pool.c, guard.c, proxy_header.c, trail.c
 *   flow.c      its bytes, within window.c's budget
 *   partner.c   which data connection carries it
 *   trunk.c     one data connection, once greeting.c has made it */
#pragma once

#include "base/map.h"
#include "tunnel/guard.h"
#include "tunnel/pool.h"
#include "tunnel/tally.h"
#include "tunnel/tunnels.h"
#include "tunnel/window.h"

struct tunnels {
    struct tunnel_options options;
    struct catalog *catalog;
    struct cluster *cluster;
    struct peerstream *ps;

    struct map partners;     /* By name: the peers that have had traffic. */
    struct partner *members; /* The other members of our cluster. */
    struct trunk *strangers; /* Data connections that have yet to greet us, oldest first. */
    size_t trunk_count, stranger_count;

    struct flow *flows, *ended_flows;
    size_t flow_count, flows_to_review;
    struct sliced_work *reaper, *reviewer;
    struct tally total;
    struct map trails; /* See trail.h. */
    struct flow_budget budget;
    struct pools pools;
    struct guard guard;

    bool draining, retired_trunks, stopped;
    struct timer *drain_timer;
    void (*drained)(void *arg);
    void *drained_arg;
};

/* Why a flow cannot be opened, or cannot go on. */
struct flow_failure {
    enum flow_cause cause;
    struct error err;
};

/* False, as failure() is. */
#define flow_failure(why, its_cause, ...)                                                          \
    ((why)->cause = (its_cause), failure(&(why)->err, ERR_UNAVAILABLE, __VA_ARGS__))

/* Call it when a flow or a data connection has gone. */
void tunnels_check_drained(struct tunnels *tunnels);
