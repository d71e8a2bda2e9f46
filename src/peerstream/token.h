/* A peering token: base64 of JSON, as Consul writes it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* No string is NULL; the lists may be empty. */
struct token {
    char **roots, **addresses, **manual_addresses;
    size_t root_count, address_count, manual_address_count;
    char *server_name, *peer_id;
    char *secret; /* The establishment secret; empty in the draft dialect. */
    char *datacenter, *partition;
    char *enrolment; /* Its name, if the token is an enrolment's; else empty. */
};

/* The caller frees it. */
NEVER_NULL char *token_encode(const struct token *token);

/* Skips a BOM and white space. Everything in `token` lives in `arena`. Errors never quote the
 * secret. */
MUST_USE bool token_decode(struct arena *arena, const char *text, struct token *token,
                           struct error *err);

/* Lists from a peer or an operator: each valid, and not too many. */
MUST_USE bool addresses_check(char *const *addresses, size_t count, struct error *err);
MUST_USE bool roots_check(char *const *pems, size_t count, struct error *err);
