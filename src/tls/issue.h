/* Making and reading certificates, as PEM. Keys are P-256, and every certificate is backdated an
 * hour for clocks that differ. The caller frees each text. */
#pragma once

#include "base/error.h"
#include "tls/identity.h"

/* A self-signed root for ten years, named spiffe://TRUST_DOMAIN. */
void tls_issue_root(const char *trust_domain, char **root_pem, char **key_pem);

/* The root in `subject_pem` as signed by another, so that those who trust only that one accept it.
 */
MUST_USE char *tls_issue_cross(const char *subject_pem, const char *root_pem, const char *key_pem,
                               int64_t lifetime_ms, struct error *err);

/* A new leaf followed by the issuer's certificates, and its key. Without a server name it is for
 * clients only. */
MUST_USE bool tls_issue_leaf(const struct tls_issuer *issuer, char **chain_pem, char **key_pem,
                             struct error *err);

struct tls_summary {
    char fingerprint[60]; /* SHA-1, as hex bytes between colons: Consul's ID of a root. */
    char key_id[128];     /* The subject key identifier, likewise; may be empty. */
    char name[128];       /* The common name; may be empty. */
    const char *key_type; /* "ec", "rsa" or "other". */
    int key_bits;
    int64_t not_before, not_after;
};

MUST_USE bool tls_summarize(const char *pem, struct tls_summary *summary, struct error *err);
