#include "cluster/join_token.h"

#include "base/address.h"
#include "base/id.h"
#include "base/text.h"

#define LONGEST_TOKEN (64 * KIB)

char *join_token_encode(const Cluster__JoinToken *token)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, token);
    char *text = base64_encode(buffer_bytes(&packed), true);
    buffer_fini(&packed);
    return text;
}

static bool is_complete(const Cluster__JoinToken *token)
{
    struct address address;
    struct error ignored;

    for (size_t i = 0; i < token->n_addresses; i++) {
        if (!address_parse(token->addresses[i], &address, &ignored))
            return false;
    }
    return token->n_addresses > 0 && token->n_roots > 0 && !is_empty(token->server_name) &&
           uuid_is_valid(token->secret);
}

Cluster__JoinToken *join_token_decode(struct arena *arena, const char *text, struct error *err)
{
    struct buffer packed = { 0 };
    Cluster__JoinToken *token = NULL;

    if (is_empty(text)) {
        error_set(err, ERR_INVALID,
                  "this gateway has not joined yet, and the file of --join is missing or empty; "
                  "save there what `peerstream cluster join-token` prints");
        return NULL;
    }
    bool decoded = strlen(text) <= LONGEST_TOKEN && base64_decode(text, &packed);
    bool is_json = decoded && packed.len > 0 && packed.data[0] == '{';
    if (decoded && !is_json)
        token = pb_unpack(arena, &cluster__join_token__descriptor, buffer_bytes(&packed), err);
    buffer_fini(&packed);
    if (token != NULL && is_complete(token))
        return token;
    error_set(err, ERR_INVALID, "%s; pass all that `peerstream cluster join-token` prints",
              is_json ? "this looks like a peering token rather than a join token"
                      : "the join token is cut off or damaged");
    return NULL;
}
