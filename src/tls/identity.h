/* The certificate that a gateway presents, as a server and as a client, and the TLS contexts that
 * all its connections share. */
#pragma once

#include "base/error.h"

struct tls_identity;

/* Presents nothing until one of the three calls below. A server then refuses handshakes, and a
 * client goes without a certificate. */
NEVER_NULL struct tls_identity *tls_identity_new(void);
void tls_identity_free(struct tls_identity *identity); /* Open connections are unaffected. */

struct tls_issuer {
    const char *root_pem, *key_pem;
    const char *cross_pem; /* NULL, or this root as signed by those before it; presented too. */
    const char *server_name;
    const char *uri; /* NULL, or a URI name for the leaf. */
    int64_t leaf_lifetime_ms;
};

/* Presents a leaf from this authority, followed by its root, and renews the leaf in good time. The
 * issuer is copied. On failure nothing changes. */
MUST_USE bool tls_identity_issue(struct tls_identity *identity, const struct tls_issuer *issuer,
                                 struct error *err);

/* Presents a chain, leaf first, as it is. On failure nothing changes. */
MUST_USE bool tls_identity_set(struct tls_identity *identity, const char *chain_pem,
                               const char *key_pem, struct error *err);

/* Presents the operator's certificate, and warns in the log before it expires. Call it again to
 * reread. On failure nothing changes.
 * `ca_file` is NULL except for peering, where the certificate must have a DNS name and lead to a
 * root in that file, which is then presented too. */
MUST_USE bool tls_identity_load(struct tls_identity *identity, const char *cert_file,
                                const char *key_file, const char *ca_file, struct error *err);

/* The DNS name that the leaf is valid for. Borrowed until the next change. */
const char *tls_identity_name(const struct tls_identity *identity);
/* When the leaf expires or, if that is sooner, an issuer from the operator's files. */
int64_t tls_identity_expiry(const struct tls_identity *identity);
/* The certificates in `ca_file`, one PEM each and ours first; none for an issued leaf. */
char *const *tls_identity_file_roots(const struct tls_identity *identity, size_t *count);
