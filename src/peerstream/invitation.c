#include "peerstream/invitation.h"

#include "peerstream/credentials.h"
#include "peerstream/surroundings.h"

bool invitation_make(const struct peerstream *ps, const json_t *request, int64_t usual_ttl,
                     struct arena *arena, struct invitation *invitation, struct error *err)
{
    const struct authority *authority = cluster_authority(peerstream_cluster(ps));
    struct token *token = &invitation->token;
    int64_t ttl = usual_ttl;

    *token = (struct token){
        .server_name = (char *)authority_server_name(authority),
        .secret = arena_alloc(arena, UUID_SIZE),
        .datacenter = (char *)cluster_datacenter(peerstream_cluster(ps)),
        .partition = "",
    };
    token->roots = (char **)authority_roots(authority, &token->root_count);
    token->addresses = own_addresses(ps, arena, &token->address_count);
    uuid_random(token->secret);
    invitation->secret_hash = secret_hash(arena, token->secret);

    if (!json_get_duration(request, "TTL", &ttl, err) ||
        !json_get_strings(request, "ServerExternalAddresses", arena, &token->manual_addresses,
                          &token->manual_address_count, err))
        return false;
    if (ttl == 0)
        return failure(err, ERR_INVALID, "the token's TTL must be above zero");
    invitation->expires_at = clock_wall() + ttl;
    return addresses_check(token->manual_addresses, token->manual_address_count, err);
}
