/* Trusted roots, and the chains that are checked against them. */
#pragma once

#include "base/error.h"

struct tls_roots;

/* Each text holds one or more PEM certificates. Fails if there is none, or one that is damaged. */
MUST_USE struct tls_roots *tls_roots_parse(char *const *pems, size_t count, struct error *err);
MUST_USE struct tls_roots *tls_roots_load(const char *file, struct error *err);
/* What the system trusts. */
NEVER_NULL struct tls_roots *tls_roots_system(void);
/* For a client that was told to skip verification: any server passes, and no tls_chain does. */
NEVER_NULL struct tls_roots *tls_roots_unverified(void);
/* Each of the above returns one reference. */
struct tls_roots *tls_roots_ref(struct tls_roots *roots);
void tls_roots_unref(struct tls_roots *roots); /* Accepts NULL. */

/* What a client presented, leaf first. The handshake proved only that it holds the leaf's key. */
struct tls_chain;

/* ERR_DENIED, with the cause, unless the chain is valid now and leads to one of `roots`. */
MUST_USE bool tls_chain_verify(const struct tls_chain *chain, const struct tls_roots *roots,
                               struct error *err);

/* The same for roots as tls_roots_parse() takes them. Quicker, if the chain holds its root. */
MUST_USE bool tls_chain_verify_pems(const struct tls_chain *chain, char *const *pems, size_t count,
                                    struct error *err);

/* The PEM of the self-signed certificate within the chain that the leaf is valid under, for the
 * caller to free; NULL if there is none. */
MUST_USE char *tls_chain_root(const struct tls_chain *chain, struct error *err);

/* The leaf's first URI name, for the caller to free, or NULL. Verify the chain first. */
char *tls_chain_uri(const struct tls_chain *chain);

/* Gives up parsed certificates, which are ten times their DER, until they are next needed. */
void tls_chain_shrink(struct tls_chain *chain);
void tls_chain_free(struct tls_chain *chain); /* Accepts NULL. */
