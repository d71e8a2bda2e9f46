/* The tls_chain half of roots.h. */
#include <openssl/err.h>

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

static void pack_from(const struct tls_chain *chain, int first, struct buffer *out)
{
    for (int i = first; i < sk_X509_num(chain->parsed); i++) {
        const X509 *certificate = sk_X509_value(chain->parsed, i);
        int len = i2d_X509(certificate, NULL);
        x509_must(len);
        uint8_t *der = buffer_extend(out, (size_t)len);
        i2d_X509(certificate, &der);
    }
    if (chain->packed != NULL)
        buffer_append(out, chain->packed->data, chain->packed->len);
}

static bool unpack_onto(x509_list *list, struct bytes packed)
{
    while (packed.len > 0 && sk_X509_num(list) < MAX_CHAIN_LENGTH) {
        const uint8_t *next = packed.data;
        X509 *certificate = d2i_X509(NULL, &next, (long)packed.len);
        if (certificate == NULL)
            break;
        x509_must(sk_X509_push(list, certificate));
        packed = bytes_of(next, packed.len - (size_t)(next - packed.data));
    }
    ERR_clear_error();
    return packed.len == 0;
}

void tls_chain_pack(const struct tls_chain *chain, struct buffer *out)
{
    pack_from(chain, 0, out);
}

struct tls_chain *tls_chain_unpack(struct bytes packed, struct error *err)
{
    x509_list *list = allocated(sk_X509_new_null());

    if (packed.len > 0 && unpack_onto(list, packed))
        return tls_chain_new(list);
    x509_list_free(list);
    error_set(err, ERR_INVALID, "the certificate chain is damaged");
    return NULL;
}

void tls_chain_shrink(struct tls_chain *chain)
{
    struct buffer issuers = { 0 };

    if (chain->packed != NULL)
        return;
    pack_from(chain, 1, &issuers);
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
        unpack_onto(list, bytes_of(chain->packed->data, chain->packed->len));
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
