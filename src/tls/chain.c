/* The tls_chain half of roots.h. */
#include <openssl/err.h>

#include "base/bytes.h"
#include "tls/roots.h"
#include "tls/x509.h"

/* Each self-signed certificate costs a verification, so a stranger may not send hundreds. */
#define MAX_CHAIN_LENGTH 16

struct tls_chain {
    x509_list *parsed;   /* Never empty: the session keeps the leaf parsed anyway. */
    struct blob *packed; /* NULL, or the DER of the certificates that follow. */
};

struct tls_chain *tls_chain_new(x509_list *certificates)
{
    struct tls_chain *chain = NEW(struct tls_chain);

    while (sk_X509_num(certificates) > MAX_CHAIN_LENGTH)
        X509_free(sk_X509_pop(certificates));
    chain->parsed = certificates;
    return chain;
}

void tls_chain_free(struct tls_chain *chain)
{
    if (chain == NULL)
        return;
    x509_list_free(chain->parsed);
    blob_unref(chain->packed);
    free(chain);
}

static void pack_issuers(const struct tls_chain *chain, struct buffer *out)
{
    for (int i = 1; i < sk_X509_num(chain->parsed); i++) {
        const X509 *certificate = sk_X509_value(chain->parsed, i);
        int len = i2d_X509(certificate, NULL);
        x509_must(len);
        uint8_t *der = buffer_extend(out, (size_t)len);
        i2d_X509(certificate, &der);
    }
}

static void unpack_onto(x509_list *list, const struct blob *packed)
{
    const uint8_t *next = packed->data, *end = next + packed->len;
    X509 *certificate;

    while (next < end && (certificate = d2i_X509(NULL, &next, end - next)) != NULL)
        x509_must(sk_X509_push(list, certificate));
}

void tls_chain_shrink(struct tls_chain *chain)
{
    struct buffer issuers = { 0 };

    if (chain->packed != NULL)
        return;
    pack_issuers(chain, &issuers);
    if (issuers.data == NULL)
        return;
    chain->packed = blob_new(issuers.len);
    memcpy(chain->packed->data, issuers.data, issuers.len);
    buffer_fini(&issuers);
    while (sk_X509_num(chain->parsed) > 1)
        X509_free(sk_X509_pop(chain->parsed));
}

/* Every certificate, for the caller to free. */
static x509_list *expand(const struct tls_chain *chain)
{
    x509_list *list = allocated(X509_chain_up_ref(chain->parsed));

    if (chain->packed != NULL)
        unpack_onto(list, chain->packed);
    return list;
}

static bool leads_to(x509_list *certificates, X509_STORE *store, struct error *err)
{
    x509_list *path = x509_verify(certificates, store, X509_PURPOSE_SSL_CLIENT, err);
    bool found = path != NULL;

    x509_list_free(path);
    return found;
}

bool tls_chain_verify(const struct tls_chain *chain, const struct tls_roots *roots,
                      struct error *err)
{
    if (chain == NULL)
        return failure(err, ERR_DENIED, "no client certificate was presented");
    /* A leaf that a root signed itself needs no issuer parsed. */
    if (leads_to(chain->parsed, roots->store, err))
        return true;
    if (chain->packed == NULL)
        return false;

    x509_list *certificates = expand(chain);
    bool ok = leads_to(certificates, roots->store, err);
    x509_list_free(certificates);
    return ok;
}

bool tls_chain_verify_pems(const struct tls_chain *chain, char *const *pems, size_t count,
                           struct error *err)
{
    struct tls_roots *roots =
        tls_roots_parse_sharing(pems, count, chain ? chain->parsed : NULL, err);
    bool ok = roots != NULL && tls_chain_verify(chain, roots, err);

    tls_roots_unref(roots);
    return ok;
}

char *tls_chain_root(const struct tls_chain *chain, struct error *err)
{
    x509_list *certificates = expand(chain);
    char *pem = NULL;

    error_set(err, ERR_DENIED, "the client's certificate came without its root");
    for (int i = sk_X509_num(certificates) - 1; pem == NULL && i >= 0; i--) {
        X509 *candidate = sk_X509_value(certificates, i);
        if (X509_self_signed(candidate, false) != 1)
            continue;
        X509_STORE *store = x509_store_new();
        x509_must(X509_STORE_add_cert(store, candidate));
        if (leads_to(certificates, store, err))
            pem = x509_pem(candidate);
        X509_STORE_free(store);
    }
    x509_list_free(certificates);
    ERR_clear_error();
    return pem;
}

char *tls_chain_uri(const struct tls_chain *chain)
{
    return x509_name(sk_X509_value(chain->parsed, 0), GEN_URI);
}
