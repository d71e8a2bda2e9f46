/* Whoever is at the other end of data connections: one peer, or the rest of our cluster. */
#pragma once

#include "tunnel/core.h"

struct flow;

/* A flow that waits for a data connection. Zeroed means that it does not. */
struct trunk_wait {
    struct flow *flow;
    struct partner *partner;
    struct trunk_wait *prev, *next;
};

struct partner {
    struct tunnels *tunnels;
    char *name;           /* NULL for the members. */
    struct trunk *trunks; /* Newest first. */
    struct trunk_wait *waiting;
    struct sliced_work *teller;
    size_t left_to_tell;
    int64_t asked_at;             /* When we last asked it to dial. */
    struct flow_failure *failure; /* Of the last try for a connection, or NULL. */
    struct timer *expiry;

    struct map accounts[2]; /* By service. These two are outbound, then inbound. */
    size_t open_flows[2];
    struct budget_share share;
};

NEVER_NULL struct partner *partner_new(struct tunnels *tunnels, const char *name);
/* Made when first needed. It goes a while after its peering has, if nothing uses it. */
NEVER_NULL struct partner *partner_named(struct tunnels *tunnels, const char *name);
/* Its connections have ended. */
void partner_free(void *arg);

/* A data connection that takes a flow of ours now, or NULL. */
struct trunk *partner_trunk(const struct partner *partner);
/* Sets about getting one, unless that is under way, and says how long that is worth waiting for. */
MUST_USE bool partner_seek_trunk(struct partner *partner, int64_t *patience_ms,
                                 struct flow_failure *why);
/* Until opening_on_trunk(), or until it stops waiting. */
void partner_await(struct partner *partner, struct trunk_wait *wait, struct flow *flow);
void partner_stop_waiting(struct trunk_wait *wait);
/* It has asked us for a connection that carries its flows. */
void partner_serve(struct partner *partner);

/* A connection for our flows has become ready, or, with `why`, could not be made. */
void partner_on_trunk(struct partner *partner, const struct flow_failure *why);
void partner_note_failure(struct partner *partner, const struct flow_failure *why);
/* Its peering, or the cluster, has changed: ends the connections that have lost their ground. */
void partner_review(struct partner *partner);

MUST_USE bool members_include(const struct cluster *cluster, const char *id, struct error *err);
