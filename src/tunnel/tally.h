/* What this member has carried since it started, and why flows failed. */
#pragma once

#include "base/error.h"

struct tunnels;

enum flow_cause {
    FLOW_NO_INSTANCE,
    FLOW_NO_LINK,
    FLOW_NO_RIGHT,
    FLOW_FORBIDDEN_ADDRESS,
    FLOW_CONNECT_FAILED,
    FLOW_LIMIT,
    FLOW_LOOP,
    FLOW_DRAINING,
    /* The rest end a flow that was open. A reset by its client or its service is no failure. */
    FLOW_LINK_LOST,
    FLOW_REVOKED,
    FLOW_CAUSES,
};

/* "no_instance": for metrics, JSON and the wire. */
const char *flow_cause_name(enum flow_cause cause);

/* The flows of one service, one way, with one peer. A relayed flow is in two tallies. */
struct tally {
    char *peer, *service;
    bool inbound; /* The peer's clients call a service of ours. */
    size_t open;
    uint64_t flows;                      /* All that were tried. */
    uint64_t bytes_sent, bytes_received; /* To the peer, and from it. */
    uint64_t failures[FLOW_CAUSES];
    enum flow_cause last_cause;
    char *last_failure;                      /* In words; NULL if none has failed. */
    int64_t last_failure_at, last_opened_at; /* Wall clock. */
};

uint64_t tally_failures(const struct tally *tally);
const char *tally_direction(const struct tally *tally); /* "inbound" or "outbound" */

/* Of one peer, or of all for NULL: sorted by peer and service, and ending with NULL. The caller
 * frees the array. The tallies are borrowed until the loop goes on. */
NEVER_NULL const struct tally **tunnels_tallies(const struct tunnels *tunnels, const char *peer);

/* The numbers of all tallies together, those of peerings that have gone too. */
struct tally tunnels_total(const struct tunnels *tunnels);

struct tunnel_usage {
    size_t flows, connections;
    size_t memory; /* Bytes that wait for a slow reader. */
};

struct tunnel_usage tunnels_usage(const struct tunnels *tunnels);
