/* Trusted roots, and the chains that are checked against them. */
#pragma once

#include "base/error.h"

struct tls_roots;

/* Each text holds one or more PEM certificates. Fails if there is none, or one that is damaged. */
MUST_USE struct tls_roots *tls_roots_parse(char *const *pems, size_t count, struct error *err);
struct tls_roots *tls_roots_ref(struct tls_roots *roots);
void tls_roots_unref(struct tls_roots *roots); /* Accepts NULL. */

/* What a client presented, leaf first. The handshake proved only that it holds the leaf's key. */
struct tls_chain;

/* ERR_DENIED, with the cause, unless the chain is valid now and leads to one of `roots`. */
MUST_USE bool tls_chain_verify(const struct tls_chain *chain, const struct tls_roots *roots,
                               struct error *err);

/* The PEM of the self-signed certificate within the chain that the leaf is valid under, for the
 * caller to free; NULL if there is none. */
MUST_USE char *tls_chain_root(const struct tls_chain *chain, struct error *err);
