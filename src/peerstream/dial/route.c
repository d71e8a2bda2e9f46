#include "peerstream/dial/route.h"

#include "base/clock.h"
#include "peerstream/surroundings.h"
#include "tls/roots.h"

/* Generous, because a hub that has just restarted has thousands of handshakes ahead of ours. */
#define CONNECT_TIMEOUT (20 * SECOND)

static void route_add(struct dial_route *route, const char *address)
{
    for (size_t i = 0; i < route->count; i++) {
        if (streq(route->addresses[i], address))
            return;
    }
    route->addresses[route->count++] = arena_strdup(&route->arena, address);
}

static void route_list(struct dial_route *route, const char *first, char *const *others,
                       size_t count)
{
    route->addresses = ARENA_ARRAY(&route->arena, char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        if (streq(others[i], first))
            route_add(route, first);
    }
    for (size_t i = 0; i < count; i++)
        route_add(route, others[i]);
    /* The peer may announce only addresses that we cannot reach. */
    if (!route->manual && !is_empty(first))
        route_add(route, first);
}

struct tls_roots *route_roots(const Stored__Peering *stored, struct error *err)
{
    const Stored__Settings *settings = stored->settings;
    struct tls_roots *roots =
        settings->n_client_cas > 0
            ? tls_roots_parse(settings->client_cas, settings->n_client_cas, err)
            : tls_roots_parse(stored->roots, stored->n_roots, err);

    if (roots == NULL)
        error_prefix(err, "the peer's root certificates");
    return roots;
}

bool route_init(struct dial_route *route, const struct peerstream *ps,
                const Stored__Peering *stored, struct error *err)
{
    const Stored__Settings *settings = stored->settings;
    const Stored__Dialing *dialing = stored->dialing;
    const char *good = dialing->last_good_address;

    *route = (struct dial_route){
        .manual = settings->n_addresses + dialing->n_token_manual_addresses > 0,
        .require_mtls = peering_requires_mtls(ps, settings),
    };
    if (settings->n_addresses > 0)
        route_list(route, good, settings->addresses, settings->n_addresses);
    else if (route->manual)
        route_list(route, good, dialing->token_manual_addresses, dialing->n_token_manual_addresses);
    else
        route_list(route, good, dialing->addresses, dialing->n_addresses);

    route->channel = (struct grpc_channel_options){
        .identity = own_identity(ps),
        .roots = route_roots(stored, err),
        .server_name = arena_strdup(&route->arena, dialing->server_name),
        .connect_timeout_ms = CONNECT_TIMEOUT,
        .max_message = peerstream_options(ps)->max_message,
    };
    return route->channel.roots != NULL;
}

void route_fini(struct dial_route *route)
{
    tls_roots_unref(route->channel.roots);
    arena_fini(&route->arena);
    *route = (struct dial_route){ 0 };
}

bool route_accepts(const struct dial_route *route, const struct grpc_channel *channel,
                   struct error *err)
{
    if (route->require_mtls && !grpc_channel_is_mutual(channel))
        return failure(err, ERR_DENIED,
                       "mutual TLS is required, but the server asked for no certificate, as a "
                       "Consul never does; pair without --require-mtls");
    return true;
}
