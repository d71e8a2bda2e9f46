#include "tls/foreign.h"

#include "tls/x509.h"

bool tls_foreign_equip(void *context, const struct tls_roots *roots,
                       const struct tls_identity *identity)
{
    SSL_CTX *own = identity != NULL ? tls_identity_context(identity) : NULL;
    x509_list *issuers = NULL;

    x509_must(SSL_CTX_set1_verify_cert_store(context, roots->store));
    if (own == NULL)
        return true;
    x509_must(SSL_CTX_get0_chain_certs(own, &issuers));
    return SSL_CTX_use_cert_and_key(context, SSL_CTX_get0_certificate(own),
                                    SSL_CTX_get0_privatekey(own), issuers, true) == 1;
}

void tls_foreign_explain(long verdict, struct error *err)
{
    if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID)
        error_set(err, ERR_DENIED,
                  "the certificate or its issuer %s; check both clocks, or renew it",
                  verdict == X509_V_ERR_CERT_HAS_EXPIRED ? "has expired" : "is not yet valid");
    else
        x509_explain(verdict, NULL, err);
}
