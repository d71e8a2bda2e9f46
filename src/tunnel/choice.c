#include "tunnel/choice.h"

#include <event2/util.h>

#include "catalog/pairs.h"
#include "peerstream/tunnelling.h"

#define MOST_FORESEEN 100 /* Past so many forbidden addresses, another may yet be allowed. */

struct search {
    struct pools *pools;
    const struct choice_terms *terms;
    bool takes_shunned;
    struct address_text address;
};

static bool has_port(const struct instance *instance, const char *port_name,
                     struct address_text *address)
{
    struct endpoint endpoint;

    if (!instance_real_endpoint(instance, port_name, &endpoint) || endpoint.port <= 0)
        return false;
    *address = address_text(endpoint.address, (unsigned)endpoint.port);
    return true;
}

static bool suits(void *arg, const struct instance *instance)
{
    struct search *search = arg;
    const struct choice_terms *terms = search->terms;

    return (!terms->for_peer || instance_may_leave(instance)) &&
           has_port(instance, terms->request->port_name, &search->address) &&
           (terms->tried == NULL || map_get(terms->tried, search->address.text) == NULL) &&
           (search->takes_shunned || !pools_shuns(search->pools, search->address.text));
}

const char *tunnel_origin_of(const struct instance *instance)
{
    const Wire__Entry *imported = instance_as_imported(instance);
    const Wire__Service *service = imported ? imported->service : instance_service(instance);
    const char *origin = pairs_get(service->meta, service->n_meta, ORIGIN_META_KEY);

    return origin ? origin : "";
}

static bool has_origin_asked_for(const struct choice_terms *terms, const struct instance *instance)
{
    bool we_relay = terms->for_peer && terms->origin != NULL;

    return streq(terms->request->origin, we_relay ? terms->origin : tunnel_origin_of(instance));
}

static const struct instance *find(struct search *search, const struct service *service)
{
    const Tunnel__Request *request = search->terms->request;
    const struct instance *instance;

    if (is_empty(request->instance)) {
        instance = pools_pick(search->pools, service, suits, search);
        search->takes_shunned = true;
        return instance ? instance : pools_pick(search->pools, service, suits, search);
    }

    char *key = instance_key(request->node, request->instance);
    instance = map_get(&service->instances, key);
    free(key);
    search->takes_shunned = true;
    if (instance == NULL || !has_origin_asked_for(search->terms, instance))
        return NULL;
    return suits(search, instance) ? instance : NULL;
}

static bool no_instance(const Tunnel__Request *request, struct flow_failure *why)
{
    bool names_port = !is_empty(request->port_name);

    return flow_failure(why, FLOW_NO_INSTANCE, "%s has no %s%s with a port%s%s%s", request->service,
                        is_empty(request->instance) ? "healthy instance" : "instance ",
                        request->instance, names_port ? " named \"" : "", request->port_name,
                        names_port ? "\"" : "");
}

bool choice_make(struct tunnels *tunnels, const struct choice_terms *terms, struct choice *choice,
                 struct flow_failure *why)
{
    const char *origin = terms->origin, *name = terms->request->service;
    const struct service *service = catalog_service(tunnels->catalog, origin, name);
    struct search search = { .pools = &tunnels->pools, .terms = terms };
    struct peering_terms peering = { 0 };

    why->cause = FLOW_NO_LINK;
    if (origin != NULL && !peering_terms(tunnels->ps, origin, &peering, &why->err))
        return false;
    if (service == NULL && origin != NULL)
        return flow_failure(why, FLOW_NO_INSTANCE,
                            "%s has no instance of %s, or does not export it to us", origin, name);
    if (service != NULL && service->source->settings.stale)
        return flow_failure(why, FLOW_NO_LINK, "there is no link to %s; see `peering diagnose`",
                            origin);

    const struct instance *instance = service ? find(&search, service) : NULL;
    if (instance == NULL)
        return no_instance(terms->request, why);
    *choice = (struct choice){
        .by_tunnel = origin != NULL && instance_is_tunnelled(instance),
        .address = search.address,
        .has_others = is_empty(terms->request->instance) &&
                      map_count(&service->instances) - service->health_counts[HEALTH_CRITICAL] >
                          (terms->tried ? map_count(terms->tried) : 0) + 1,
    };
    if (origin == NULL || choice->by_tunnel || peering.is_reached_directly)
        return true;
    return flow_failure(why, FLOW_NO_RIGHT,
                        "%s does not tunnel %s to us: export it there with --tunnel, which needs "
                        "mutual TLS; for a Consul, set the peering's --reachable-networks",
                        origin, name);
}

bool choice_allows(const struct tunnels *tunnels, const char *origin, const struct sockaddr *target,
                   struct error *err)
{
    if (origin != NULL && !peering_may_reach(tunnels->ps, origin, target))
        return failure(err, ERR_DENIED, "that is outside the --reachable-networks of %s", origin);
    return guard_allows(&tunnels->guard, target, err);
}

/* A name is not looked up, and so passes. */
static bool seems_allowed(const struct tunnels *tunnels, const char *origin, const char *address,
                          struct error *err)
{
    struct sockaddr_storage target;

    return evutil_parse_sockaddr_port(address, (struct sockaddr *)&target,
                                      &(int){ sizeof(target) }) != 0 ||
           choice_allows(tunnels, origin, (struct sockaddr *)&target, err) ||
           failure_in(err, "%s", address);
}

bool choice_foresee(struct tunnels *tunnels, struct choice_terms terms, struct choice *choice,
                    struct error *err)
{
    struct map forbidden = { 0 };
    struct flow_failure why;
    bool ok;

    terms.tried = &forbidden;
    while ((ok = choice_make(tunnels, &terms, choice, &why)) && !choice->by_tunnel &&
           map_count(&forbidden) < MOST_FORESEEN &&
           !seems_allowed(tunnels, terms.origin, choice->address.text, err))
        map_put(&forbidden, choice->address.text, tunnels);
    if (!ok && map_count(&forbidden) == 0)
        *err = why.err;
    map_fini(&forbidden, NULL);
    return ok;
}

bool choice_permit(const struct tunnels *tunnels, const char *peer, const char *service,
                   struct permit *permit, struct flow_failure *why)
{
    if (!catalog_permit(tunnels->catalog, peer, service, permit))
        *permit = (struct permit){ 0 };
    /* One text, so that a peer learns nothing of what it may not see. */
    if (!permit->tunnel)
        return flow_failure(why, FLOW_NO_RIGHT, "%.200s is not exported to %s with --tunnel",
                            service, peer);
    return permit->service != NULL ||
           flow_failure(why, FLOW_NO_INSTANCE, "%s has no instances", service);
}

struct grant_search {
    const char *from_peer, *service;
    bool is_found;
};

static void compare_grant(void *arg, const struct grant *grant)
{
    struct grant_search *search = arg;

    search->is_found |= grant->tunnel && grant_covers(grant, search->from_peer, search->service);
}

bool choice_is_still_permitted(const struct tunnels *tunnels, const char *peer, const char *service,
                               const char *origin)
{
    struct grant_search search = { .from_peer = origin ? origin : "", .service = service };
    struct permit permit;

    if (catalog_permit(tunnels->catalog, peer, service, &permit) && permit.service != NULL &&
        streq(permit.origin ? permit.origin : "", search.from_peer))
        return permit.tunnel;
    catalog_each_grant_to(tunnels->catalog, peer, compare_grant, &search);
    return search.is_found;
}
