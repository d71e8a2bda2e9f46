/* What a peering's token and an enrolment's have in common, on the side that issues them. */
#pragma once

#include "base/json.h"
#include "peerstream/peering.h"
#include "peerstream/token.h"

struct invitation {
    struct token token; /* Leads to this cluster. The caller adds its peer_id. */
    ProtobufCBinaryData secret_hash;
    int64_t expires_at;
};

/* Draws a secret, and reads TTL and ServerExternalAddresses. The result lives in `arena`, and
 * borrows from the request and the authority. */
MUST_USE bool invitation_make(const struct peerstream *ps, const json_t *request, int64_t usual_ttl,
                              struct arena *arena, struct invitation *invitation,
                              struct error *err);
