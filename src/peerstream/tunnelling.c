#include "peerstream/tunnelling.h"

#include "base/network.h"
#include "peerstream/credentials.h"
#include "peerstream/dial/route.h"
#include "peerstream/stream.h"
#include "peerstream/surroundings.h"

bool peering_terms(const struct peerstream *ps, const char *peer, struct peering_terms *terms,
                   struct error *err)
{
    const struct peering *peering = peering_live(ps, peer, err);

    if (peering == NULL)
        return false;
    *terms = (struct peering_terms){
        .dials = peering->stored->dialing != NULL,
        .is_linked = peering_is_linked(peering),
        .use_tunnels = peering->stored->settings->use_tunnels,
        .is_reached_directly =
            peering->stored->settings->n_reachable_networks > 0 && !peering->stored->has_tunnels,
        .admission = peering->admission,
    };
    return true;
}

bool peering_may_reach(const struct peerstream *ps, const char *peer,
                       const struct sockaddr *address)
{
    struct error unused;
    const struct peering *peering = peering_live(ps, peer, &unused);
    struct network network;

    for (size_t i = 0; peering != NULL && i < peering->stored->settings->n_reachable_networks;
         i++) {
        if (network_parse(peering->stored->settings->reachable_networks[i], &network, &unused) &&
            network_contains(&network, address))
            return true;
    }
    return false;
}

static bool no_link(const struct peering *peering, struct error *err)
{
    return failure(err, ERR_UNAVAILABLE, "there is no link with %s: %s", peering->name,
                   peering_trouble(peering));
}

static bool check_tunnels(const struct peering *peering, struct error *err)
{
    if (!peering->link_state.has_been_up)
        return no_link(peering, err);
    if (peering->link_state.tunnels_lack != NULL)
        return failure(err, ERR_DENIED, "peering %s: %s", peering->name,
                       peering->link_state.tunnels_lack);
    return true;
}

bool peering_has_tunnels(const struct peerstream *ps, const char *peer, struct error *err)
{
    const struct peering *peering = peering_live(ps, peer, err);

    return peering != NULL && check_tunnels(peering, err);
}

bool peering_request_connection(struct peerstream *ps, const char *peer, struct error *err)
{
    const struct peering *peering = peering_live(ps, peer, err);

    if (peering == NULL || !check_tunnels(peering, err))
        return false;
    if (!peering_is_linked(peering) || peering->stream->call == NULL)
        return no_link(peering, err);
    link_send(&peering->stream->link,
              MESSAGE_OF(CONNECTION_REQUEST, .connection_request = EMPTY_BODY));
    return true;
}

static bool judge(const struct peering *peering, const char *secret, const struct tls_chain *chain,
                  struct error *err)
{
    bool pending;

    if (peering == NULL || !peering_is_live(peering) || peering_dialect(peering) == DIALECT_DRAFT)
        return failure(err, ERR_DENIED, "no peering here takes data connections by that ID");
    if (!credentials_check_stream(peering, secret, chain, &pending, err))
        return false;
    if (pending)
        return failure(err, ERR_DENIED, "that secret has not opened a stream yet");
    if (!credentials_are_mutual(peering))
        return failure(err, ERR_DENIED, "%s", extension_tunnels_lack(EXTENSION_BASIC, false));
    return true;
}

const char *peering_admit_connection(struct peerstream *ps, const char *peer_id, const char *secret,
                                     const struct tls_chain *chain, const char *source,
                                     struct error *err)
{
    struct peering *peering = peering_accepted_as(ps, peer_id);

    if (!peerstream_leads(ps)) {
        error_set(err, ERR_UNAVAILABLE, "this gateway is not its cluster's leader");
        return NULL;
    }
    if (judge(peering, secret, chain, err))
        return peering->name;
    peering_note_refusal(peering, source, err->text);
    return NULL;
}

bool peering_target(const struct peerstream *ps, const char *peer, struct peering_target *target,
                    struct error *err)
{
    const struct peering *peering = peering_live(ps, peer, err);

    if (peering == NULL || !check_tunnels(peering, err))
        return false;

    const Stored__Dialing *dialing = peering->stored->dialing;
    if (dialing == NULL)
        return failure(err, ERR_CONFLICT, "this side accepts %s, and cannot dial it", peer);
    *target = (struct peering_target){
        .address = peering->link_state.good_address,
        .server_name = dialing->server_name,
        .roots = route_roots(peering->stored, err),
        .identity = own_identity(ps),
        .peer_id = dialing->peer_id,
        .secret = dialing->stream_secret,
    };
    return target->roots != NULL;
}
