#include "tunnel/partner.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/slices.h"
#include "cluster/cluster.h"
#include "peerstream/tunnelling.h"
#include "tunnel/account.h"
#include "tunnel/greeting.h"
#include "tunnel/opening.h"

#define PATIENCE (5 * SECOND)
#define PATIENCE_WITHOUT_LINK SECOND
#define ASK_AGAIN_AFTER SECOND
#define AFTERLIFE_HEARTBEATS 40 /* For the tallies of a peering that has gone. */

static bool has_peering(const struct partner *partner)
{
    struct peering_terms terms;
    struct error err;

    return peering_terms(partner->tunnels->ps, partner->name, &terms, &err);
}

static void start_afterlife(struct partner *partner)
{
    timer_start(partner->expiry,
                AFTERLIFE_HEARTBEATS * partner->tunnels->options.heartbeat_interval_ms);
}

static void on_expiry(void *arg)
{
    struct partner *partner = arg;

    if (has_peering(partner))
        return;
    if (partner->trunks != NULL || partner->share.windows > 0 ||
        partner->open_flows[0] + partner->open_flows[1] > 0)
        start_afterlife(partner);
    else
        partner_free(map_remove(&partner->tunnels->partners, partner->name));
}

/* A flow that is told may wait here again, behind the others. */
static bool tell_one_waiting(void *arg)
{
    struct partner *partner = arg;
    struct trunk_wait *wait = partner->waiting;

    if (wait == NULL)
        return false;
    partner_stop_waiting(wait);
    opening_on_trunk(wait->flow, partner->failure);
    return --partner->left_to_tell > 0;
}

struct partner *partner_new(struct tunnels *tunnels, const char *name)
{
    struct partner *partner = NEW(struct partner);

    partner->tunnels = tunnels;
    partner->expiry = timer_new(on_expiry, partner);
    partner->teller = sliced_work_new("opening flows", tell_one_waiting, partner);
    replace_string(&partner->name, name);
    return partner;
}

struct partner *partner_named(struct tunnels *tunnels, const char *name)
{
    struct partner *partner = map_get(&tunnels->partners, name);

    if (partner == NULL) {
        partner = partner_new(tunnels, name);
        map_put(&tunnels->partners, name, partner);
        start_afterlife(partner);
    }
    return partner;
}

void partner_free(void *arg)
{
    struct partner *partner = arg;

    map_fini(&partner->accounts[0], account_free);
    map_fini(&partner->accounts[1], account_free);
    timer_free(partner->expiry);
    sliced_work_free(partner->teller);
    free(partner->failure);
    free(partner->name);
    free(partner);
}

struct trunk *partner_trunk(const struct partner *partner)
{
    struct trunk *trunk;

    DL_FOREACH(partner->trunks, trunk) {
        if (trunk_takes_flows(trunk))
            break;
    }
    return trunk;
}

static bool dial_once(struct partner *partner, bool serves, struct error *err)
{
    const struct trunk *trunk;

    DL_FOREACH(partner->trunks, trunk) {
        if (trunk->greeting != NULL && trunk->serves == serves && trunk->h2.cause == NULL)
            return true;
    }
    return greeting_dial(partner, serves, 0, err);
}

static bool ask_to_dial(struct partner *partner, struct error *err)
{
    if (partner->asked_at != 0 && clock_now() - partner->asked_at < ASK_AGAIN_AFTER)
        return true;
    if (!peering_request_connection(partner->tunnels->ps, partner->name, err))
        return false;
    partner->asked_at = clock_now();
    return true;
}

bool partner_seek_trunk(struct partner *partner, int64_t *patience_ms, struct flow_failure *why)
{
    struct peering_terms terms = { .dials = true, .is_linked = true };
    struct error *err = &why->err;

    if ((partner->name == NULL ||
         peering_terms(partner->tunnels->ps, partner->name, &terms, err)) &&
        (terms.dials ? dial_once(partner, false, err) : ask_to_dial(partner, err))) {
        *patience_ms = terms.is_linked ? PATIENCE : PATIENCE_WITHOUT_LINK;
        return true;
    }
    why->cause = err->kind == ERR_DENIED ? FLOW_NO_RIGHT : FLOW_NO_LINK;
    return false;
}

void partner_serve(struct partner *partner)
{
    struct error err;

    /* It fails only if the stream that asked has since ended. */
    (void)!dial_once(partner, true, &err);
}

void partner_await(struct partner *partner, struct trunk_wait *wait, struct flow *flow)
{
    *wait = (struct trunk_wait){ .flow = flow, .partner = partner };
    DL_APPEND(partner->waiting, wait);
}

void partner_stop_waiting(struct trunk_wait *wait)
{
    if (wait->partner != NULL)
        DL_DELETE(wait->partner->waiting, wait);
    wait->partner = NULL;
}

void partner_on_trunk(struct partner *partner, const struct flow_failure *why)
{
    const struct trunk_wait *wait;

    partner_note_failure(partner, why);
    partner->asked_at = 0;
    DL_COUNT(partner->waiting, wait, partner->left_to_tell);
    if (partner->left_to_tell > 0)
        sliced_work_wake(partner->teller);
}

void partner_note_failure(struct partner *partner, const struct flow_failure *why)
{
    free(partner->failure);
    partner->failure = why ? memcpy(xmalloc(sizeof(*why)), why, sizeof(*why)) : NULL;
}

bool members_include(const struct cluster *cluster, const char *id, struct error *err)
{
    size_t count;
    const struct member *members = cluster_members(cluster, &count);

    while (count > 0 && !streq(members[count - 1].id, id))
        count--;
    return count > 0 || failure(err, ERR_DENIED, "that member was removed from the cluster");
}

static bool is_admitted(const struct trunk *trunk, struct error *err)
{
    const struct tunnels *tunnels = trunk->tunnels;
    struct peering_terms terms;

    if (trunk->partner->name == NULL)
        return trunk->member_id == NULL || members_include(tunnels->cluster, trunk->member_id, err);
    return peering_terms(tunnels->ps, trunk->partner->name, &terms, err) &&
           (terms.admission == trunk->admission ||
            failure(err, ERR_DENIED, "the peering's credentials were revoked or replaced"));
}

static void review_trunk(struct trunk *trunk)
{
    const struct tunnels *tunnels = trunk->tunnels;
    bool is_to_leader = trunk->partner->name == NULL && !trunk->serves;
    struct error err;

    if (!is_admitted(trunk, &err)) {
        trunk_cut(trunk, FLOW_REVOKED, err.text);
    } else if (is_to_leader) {
        /* A leader that is shutting down lets its flows finish. */
        if (!streq(trunk->h2.peer_address, cluster_leader_address(tunnels->cluster)))
            trunk_retire(trunk);
    } else if (!cluster_is_leader(tunnels->cluster)) {
        /* Otherwise it may be cut off from the store, and would not hear of a revocation. */
        if (tunnels->draining)
            trunk_retire(trunk);
        else
            trunk_cut(trunk, FLOW_LINK_LOST, "this member has lost the lead");
    }
}

void partner_review(struct partner *partner)
{
    struct trunk *trunk;

    DL_FOREACH(partner->trunks, trunk)
        review_trunk(trunk);
    if (partner->name != NULL && !has_peering(partner))
        start_afterlife(partner);
    partner_on_trunk(partner, NULL);
}
