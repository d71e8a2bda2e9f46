#include "tunnel/tunnels.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/slices.h"
#include "cluster/cluster.h"
#include "grpc/server.h"
#include "peerstream/tunnelling.h"
#include "tunnel/account.h"
#include "tunnel/choice.h"
#include "tunnel/greeting.h"
#include "tunnel/opening.h"

void tunnels_carry(struct tunnels *tunnels, int fd, const struct tunnel_target *target)
{
    struct flow *flow = flow_new(tunnels, &partner_named(tunnels, target->peers[0])->share);

    side_attach_socket(&flow->near, fd);
    opening_for_client(flow, target);
}

static bool has_link(const struct tunnels *tunnels, const char *peer, struct error *err)
{
    const struct partner *partner = map_get(&tunnels->partners, peer);
    struct peering_terms terms;

    if (!cluster_is_leader(tunnels->cluster) || (partner != NULL && partner_trunk(partner) != NULL))
        return true;
    return peering_has_tunnels(tunnels->ps, peer, err) &&
           peering_terms(tunnels->ps, peer, &terms, err) &&
           (terms.is_linked ||
            failure(err, ERR_UNAVAILABLE, "there is no link to %s; see `peering diagnose`", peer));
}

static bool would_try(struct tunnels *tunnels, struct choice_terms terms, struct error *err)
{
    struct choice choice;

    return choice_foresee(tunnels, terms, &choice, err) &&
           (!choice.by_tunnel || has_link(tunnels, terms.origin, err));
}

bool tunnels_can_reach(struct tunnels *tunnels, const char *peer, const char *service,
                       const char *port_name, struct error *err)
{
    Tunnel__Request request = TUNNEL__REQUEST__INIT;

    request.service = (char *)service;
    request.port_name = (char *)port_name;
    return would_try(tunnels, (struct choice_terms){ .origin = peer, .request = &request }, err);
}

bool tunnels_can_serve(struct tunnels *tunnels, const char *peer, const char *service,
                       struct error *err)
{
    Tunnel__Request request = TUNNEL__REQUEST__INIT;
    struct choice_terms terms = { .request = &request, .for_peer = true };
    struct flow_failure why;
    struct permit permit;

    if (!choice_permit(tunnels, peer, service, &permit, &why)) {
        *err = why.err;
        return false;
    }
    request.service = (char *)service;
    terms.origin = permit.origin;
    return peering_has_tunnels(tunnels->ps, peer, err) && would_try(tunnels, terms, err);
}

void tunnels_guard_socket(struct tunnels *tunnels, int fd, const char *what)
{
    guard_add(&tunnels->guard, fd, what);
}

void tunnels_release_socket(struct tunnels *tunnels, int fd)
{
    guard_remove(&tunnels->guard, fd);
}

/* Revocation. */

static bool is_within_reach(const struct flow *flow, const char *origin)
{
    struct sockaddr_storage address;

    /* One that has no address any more is about to end by itself. */
    return flow->far.kind != SIDE_SOCKET ||
           getpeername(side_socket(&flow->far), (struct sockaddr *)&address,
                       &(socklen_t){ sizeof(address) }) != 0 ||
           peering_may_reach(flow->tunnels->ps, origin, (struct sockaddr *)&address);
}

static bool may_go_on(const struct flow *flow, struct error *err)
{
    const struct tally *inbound = flow->inbound ? &flow->inbound->tally : NULL;
    const char *origin = flow->outbound ? flow->outbound->tally.peer : NULL;
    struct peering_terms terms;

    if (inbound != NULL &&
        !choice_is_still_permitted(flow->tunnels, inbound->peer, inbound->service, origin))
        return failure(err, ERR_DENIED, "the service is no longer exported to it with --tunnel");
    if (origin == NULL)
        return true;
    /* Such an origin cannot reset the flow, and all that we see of an unexport is this. */
    if ((flow->far.kind == SIDE_SOCKET || opening_is_dialing(flow)) &&
        catalog_service(flow->tunnels->catalog, origin, flow->outbound->tally.service) == NULL)
        return failure(err, ERR_DENIED, "%s no longer exports any instance of it", origin);
    return peering_terms(flow->tunnels->ps, origin, &terms, err) &&
           (is_within_reach(flow, origin) ||
            failure(err, ERR_DENIED, "its instance is no longer within --reachable-networks"));
}

/* New flows join at the back, so all that were open are seen before any is seen twice. */
static bool review_one_flow(void *arg)
{
    struct tunnels *tunnels = arg;
    struct flow *flow = tunnels->flows;
    struct flow_failure why = { .cause = FLOW_REVOKED };

    if (flow == NULL)
        return false;
    DL_DELETE(tunnels->flows, flow);
    DL_APPEND(tunnels->flows, flow);
    if (!may_go_on(flow, &why.err))
        flow_fail(flow, &why);
    return --tunnels->flows_to_review > 0;
}

static void review_flows(void *arg)
{
    struct tunnels *tunnels = arg;

    if (tunnels->flow_count == 0)
        return;
    tunnels->flows_to_review = tunnels->flow_count;
    sliced_work_wake(tunnels->reviewer);
}

static void on_instance_changed(void *arg, const char *peer, const char *service,
                                const char *key UNUSED)
{
    struct tunnels *tunnels = arg;

    pools_forget(&tunnels->pools, peer, service);
}

static void on_service_changed(void *arg, const char *peer, const char *service)
{
    struct tunnels *tunnels = arg;
    const struct partner *partner = peer ? map_get(&tunnels->partners, peer) : NULL;

    if (partner != NULL && partner->open_flows[false] > 0 &&
        catalog_service(tunnels->catalog, peer, service) == NULL)
        review_flows(tunnels);
}

static void on_grant_changed(void *tunnels, const struct grant *grant UNUSED)
{
    review_flows(tunnels);
}

static void on_peering_changed(void *arg, const char *name)
{
    struct tunnels *tunnels = arg;
    struct partner *partner = map_get(&tunnels->partners, name);

    if (partner == NULL)
        return;
    partner_review(partner);
    if (partner->open_flows[false] > 0)
        review_flows(tunnels);
}

static void each_partner(struct tunnels *tunnels, void (*visit)(struct partner *partner))
{
    struct partner *partner;

    visit(tunnels->members);
    MAP_FOREACH(&tunnels->partners, partner)
        visit(partner);
}

static void on_cluster_changed(void *tunnels)
{
    each_partner(tunnels, partner_review);
}

static void on_connection_requested(void *arg, const char *peer)
{
    struct tunnels *tunnels = arg;

    if (!tunnels->stopped)
        partner_serve(partner_named(tunnels, peer));
}

/* Shutting down. */

static void retire_trunks(struct partner *partner)
{
    struct trunk *trunk;

    DL_FOREACH(partner->trunks, trunk)
        trunk_retire(trunk);
}

static void on_drain_over(void *arg)
{
    struct tunnels *tunnels = arg;
    void (*drained)(void *) = tunnels->drained;

    tunnels->drained = NULL;
    drained(tunnels->drained_arg);
}

void tunnels_check_drained(struct tunnels *tunnels)
{
    if (tunnels->drained == NULL || tunnels->flow_count > 0 || tunnels->ended_flows != NULL)
        return;
    if (tunnels->trunk_count == 0)
        timer_defer(tunnels->drain_timer);
    else if (!tunnels->retired_trunks)
        each_partner(tunnels, retire_trunks);
    tunnels->retired_trunks = true;
}

void tunnels_drain(struct tunnels *tunnels, void (*done)(void *arg), void *arg)
{
    int64_t limit = tunnels->options.drain_ms;

    tunnels->draining = true;
    tunnels->drained = done;
    tunnels->drained_arg = arg;
    if (tunnels->flow_count > 0)
        log_info("waiting up to %.3g s for %zu open flows", (double)limit / SECOND,
                 tunnels->flow_count);
    else
        limit = MIN(limit, SECOND); /* Only for the last bytes to arrive. */
    timer_start(tunnels->drain_timer, limit);
    tunnels_check_drained(tunnels);
}

static void end_trunks(struct partner *partner)
{
    while (partner->trunks != NULL)
        h2_end_now(&partner->trunks->h2, "the gateway is shutting down");
}

void tunnels_stop(struct tunnels *tunnels)
{
    struct flow_failure why;

    if (tunnels == NULL)
        return;
    tunnels->draining = tunnels->stopped = true;
    tunnels->drained = NULL;
    timer_stop(tunnels->drain_timer);
    (void)flow_failure(&why, FLOW_DRAINING, "it was still open after --tunnel-drain");
    while (tunnels->flows != NULL)
        flow_fail(tunnels->flows, &why);
    while (flows_reap(tunnels))
        continue;
    each_partner(tunnels, end_trunks);
    while (tunnels->strangers != NULL)
        h2_end_now(&tunnels->strangers->h2, "the gateway is shutting down");
}

struct tunnels *tunnels_new(const struct tunnel_options *options, struct catalog *catalog,
                            struct cluster *cluster, struct peerstream *ps,
                            struct grpc_server *server)
{
    static const struct catalog_observer observer = { .instance_changed = on_instance_changed,
                                                      .service_changed = on_service_changed,
                                                      .grant_changed = on_grant_changed };
    static const struct tunnel_hooks hooks = { .connection_requested = on_connection_requested };
    struct tunnels *tunnels = NEW(struct tunnels);

    *tunnels = (struct tunnels){
        .options = *options,
        .catalog = catalog,
        .cluster = cluster,
        .ps = ps,
        .members = partner_new(tunnels, NULL),
        .reaper = sliced_work_new("closing flows", flows_reap, tunnels),
        .reviewer = sliced_work_new("reviewing flows", review_one_flow, tunnels),
        .drain_timer = timer_new(on_drain_over, tunnels),
    };
    flow_budget_init(&tunnels->budget, options->max_flow_memory);
    catalog_observe(catalog, &observer, tunnels);
    cluster_watch(cluster, on_cluster_changed, tunnels);
    peering_watch(ps, on_peering_changed, tunnels);
    peerstream_offer_tunnels(ps, &hooks, tunnels);
    grpc_server_divert_tunnels(server, greeting_accept, tunnels);
    return tunnels;
}

void tunnels_free(struct tunnels *tunnels)
{
    if (tunnels == NULL)
        return;
    tunnels_stop(tunnels);
    map_fini(&tunnels->partners, partner_free);
    partner_free(tunnels->members);
    sliced_work_free(tunnels->reaper);
    sliced_work_free(tunnels->reviewer);
    timer_free(tunnels->drain_timer);
    flow_budget_fini(&tunnels->budget);
    pools_fini(&tunnels->pools);
    guard_fini(&tunnels->guard);
    free(tunnels);
}
