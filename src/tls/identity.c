#include "tls/identity.h"

#include <openssl/err.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/loop.h"
#include "tls/issue.h"
#include "tls/reminder.h"
#include "tls/x509.h"

/* Validity goes by the date, which can jump, so renewal looks at it this often. */
#define RENEWAL_CHECK_INTERVAL (10 * SECOND)
#define MAX_KEY_FILE_SIZE MIB

struct tls_identity {
    SSL_CTX *context;
    int64_t expiry;

    struct arena arena; /* Holds the texts below. */
    const char *name;
    char **file_roots;
    size_t file_root_count;
    struct tls_issuer issuer;

    struct timer *renewal; /* NULL unless the leaf is issued here. */
    int64_t issued_at;
    struct tls_reminder *reminder; /* NULL unless it is from a file. */
};

struct tls_identity *tls_identity_new(void)
{
    struct tls_identity *identity = NEW(struct tls_identity);

    identity->name = "";
    return identity;
}

static void identity_fini(struct tls_identity *identity)
{
    SSL_CTX_free(identity->context);
    arena_fini(&identity->arena);
    timer_free(identity->renewal);
    tls_reminder_free(identity->reminder);
}

void tls_identity_free(struct tls_identity *identity)
{
    if (identity == NULL)
        return;
    identity_fini(identity);
    free(identity);
}

static SSL_CTX *context_presenting(const x509_list *chain, EVP_PKEY *key, struct error *err)
{
    SSL_CTX *context = tls_context_new();
    bool ok = SSL_CTX_use_cert_and_key(context, sk_X509_value(chain, 0), key, NULL, true) == 1;

    for (int i = 1; ok && i < sk_X509_num(chain); i++)
        ok = SSL_CTX_add1_chain_cert(context, sk_X509_value(chain, i)) == 1;
    if (ok)
        return context;

    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    if (!X509_check_private_key(sk_X509_value(chain, 0), key))
        error_set(err, ERR_INVALID, "the key does not belong to the first certificate");
    else
        error_set(err, ERR_INVALID, "the certificate cannot be used: %s", reason ? reason : "?");
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
}

/* Replaces all that the identity held. */
static bool present(struct tls_identity *identity, const x509_list *chain, EVP_PKEY *key,
                    struct error *err)
{
    SSL_CTX *context = context_presenting(chain, key, err);

    if (context == NULL)
        return false;

    const X509 *leaf = sk_X509_value(chain, 0);
    char *name = x509_name(leaf, GEN_DNS);
    identity_fini(identity);
    *identity = (struct tls_identity){
        .context = context,
        .expiry = x509_wall_time(X509_get0_notAfter(leaf)),
    };
    identity->name = arena_strdup(&identity->arena, name ? name : "");
    free(name);
    return true;
}

bool tls_identity_set(struct tls_identity *identity, const char *chain_pem, const char *key_pem,
                      struct error *err)
{
    x509_list *chain = x509_list_parse(chain_pem, NULL, err);
    EVP_PKEY *key = chain ? x509_key_parse(key_pem, err) : NULL;
    bool ok = key != NULL && present(identity, chain, key, err);

    EVP_PKEY_free(key);
    x509_list_free(chain);
    return ok;
}

static void schedule_renewal(struct tls_identity *identity)
{
    timer_start(identity->renewal,
                MIN(identity->issuer.leaf_lifetime_ms / 8, RENEWAL_CHECK_INTERVAL));
}

static void renew_if_due(void *arg)
{
    struct tls_identity *identity = arg;
    int64_t age = clock_wall() - identity->issued_at;
    struct error err;

    schedule_renewal(identity);
    if (age > -MINUTE && age < identity->issuer.leaf_lifetime_ms / 2)
        return;

    /* Issuing replaces the arena that the issuer's texts are in. */
    struct tls_issuer issuer = identity->issuer;
    struct arena texts = identity->arena;
    identity->arena = (struct arena){ 0 };
    if (tls_identity_issue(identity, &issuer, &err)) {
        arena_fini(&texts);
        log_debug("renewed this gateway's certificate");
    } else {
        identity->arena = texts;
        log_error("cannot renew this gateway's certificate: %s", err.text);
    }
}

static const char *keep(struct tls_identity *identity, const char *text)
{
    return text ? arena_strdup(&identity->arena, text) : NULL;
}

bool tls_identity_issue(struct tls_identity *identity, const struct tls_issuer *issuer,
                        struct error *err)
{
    char *chain_pem, *key_pem;

    if (!tls_issue_leaf(issuer, &chain_pem, &key_pem, err))
        return false;
    bool ok = tls_identity_set(identity, chain_pem, key_pem, err);
    free(chain_pem);
    free(key_pem);
    if (!ok)
        return false;

    identity->issuer = (struct tls_issuer){
        .root_pem = keep(identity, issuer->root_pem),
        .key_pem = keep(identity, issuer->key_pem),
        .cross_pem = keep(identity, issuer->cross_pem),
        .server_name = keep(identity, issuer->server_name),
        .uri = keep(identity, issuer->uri),
        .leaf_lifetime_ms = issuer->leaf_lifetime_ms,
    };
    identity->issued_at = clock_wall();
    identity->renewal = timer_new(renew_if_due, identity);
    schedule_renewal(identity);
    return true;
}

static EVP_PKEY *key_load(const char *file, struct error *err)
{
    struct buffer text = { 0 };
    bool was_read = file_read(file, MAX_KEY_FILE_SIZE, &text, err);
    char *pem = buffer_release(&text);
    EVP_PKEY *key = was_read ? x509_key_parse(pem, err) : NULL;

    if (was_read && key == NULL)
        error_prefix(err, "%s", file);
    free(pem);
    return key;
}

/* The chain up to and including its root, if peers that hold `roots` will accept it. */
static x509_list *complete_chain(x509_list *chain, const x509_list *roots, struct error *err)
{
    char *name = x509_name(sk_X509_value(chain, 0), GEN_DNS);
    X509_STORE *store = x509_store_new();
    x509_list *path = NULL;

    for (int i = 0; i < sk_X509_num(roots); i++)
        x509_must(X509_STORE_add_cert(store, sk_X509_value(roots, i)));
    if (name == NULL)
        error_set(err, ERR_INVALID,
                  "the certificate needs a DNS name without a wildcard among its subject "
                  "alternative names, for peers to verify");
    else
        path = x509_verify(chain, store, X509_PURPOSE_SSL_SERVER, err);
    X509_STORE_free(store);
    free(name);
    return path;
}

static void keep_roots(struct tls_identity *identity, x509_list *roots, const X509 *signing)
{
    for (int i = 1; i < sk_X509_num(roots); i++) {
        if (X509_cmp(sk_X509_value(roots, i), signing) == 0)
            x509_must(sk_X509_unshift(roots, sk_X509_delete(roots, i)));
    }
    identity->file_root_count = (size_t)sk_X509_num(roots);
    identity->file_roots = ARENA_ARRAY(&identity->arena, char *, identity->file_root_count);
    for (int i = 0; i < sk_X509_num(roots); i++) {
        char *pem = x509_pem(sk_X509_value(roots, i));
        identity->file_roots[i] = arena_strdup(&identity->arena, pem);
        free(pem);
    }
}

/* A chain lasts as long as the first of its certificates to expire. */
static void watch_expiry(struct tls_identity *identity, const x509_list *chain,
                         const char *cert_file)
{
    const X509 *leaf = sk_X509_value(chain, 0), *first = leaf;

    for (int i = 1; i < sk_X509_num(chain); i++) {
        int64_t expiry = x509_wall_time(X509_get0_notAfter(sk_X509_value(chain, i)));
        if (expiry < identity->expiry) {
            identity->expiry = expiry;
            first = sk_X509_value(chain, i);
        }
    }
    identity->reminder =
        tls_reminder_new(x509_wall_time(X509_get0_notBefore(first)), identity->expiry,
                         arena_printf(&identity->arena, "%sthe certificate in %s",
                                      first == leaf ? "" : "an issuer of ", cert_file),
                         "renew it");
}

static bool present_file(struct tls_identity *identity, const x509_list *chain, EVP_PKEY *key,
                         const char *cert_file, struct error *err)
{
    if (!present(identity, chain, key, err))
        return false;
    watch_expiry(identity, chain, cert_file);
    return true;
}

static bool present_to_peers(struct tls_identity *identity, x509_list *chain, EVP_PKEY *key,
                             const char *cert_file, const char *ca_file, struct error *err)
{
    x509_list *roots = x509_list_load(ca_file, err);
    x509_list *path = roots ? complete_chain(chain, roots, err) : NULL;
    bool ok = path != NULL && present_file(identity, path, key, cert_file, err);

    if (ok)
        keep_roots(identity, roots, sk_X509_value(path, sk_X509_num(path) - 1));
    if (ok && X509_check_purpose(sk_X509_value(path, 0), X509_PURPOSE_SSL_CLIENT, false) != 1)
        log_warn("the certificate lacks the clientAuth usage, so links that this gateway dials "
                 "cannot be mutual TLS");
    x509_list_free(path);
    x509_list_free(roots);
    return ok;
}

bool tls_identity_load(struct tls_identity *identity, const char *cert_file, const char *key_file,
                       const char *ca_file, struct error *err)
{
    x509_list *chain = x509_list_load(cert_file, err);
    EVP_PKEY *key = chain ? key_load(key_file, err) : NULL;
    bool ok =
        key != NULL && (ca_file ? present_to_peers(identity, chain, key, cert_file, ca_file, err)
                                : present_file(identity, chain, key, cert_file, err));

    if (key != NULL && !ok) {
        err->kind = ERR_INVALID;
        error_prefix(err, "%s", cert_file);
    }
    EVP_PKEY_free(key);
    x509_list_free(chain);
    return ok;
}

SSL_CTX *tls_identity_context(const struct tls_identity *identity)
{
    return identity->context;
}

const char *tls_identity_name(const struct tls_identity *identity)
{
    return identity->name;
}

int64_t tls_identity_expiry(const struct tls_identity *identity)
{
    return identity->expiry;
}

char *const *tls_identity_file_roots(const struct tls_identity *identity, size_t *count)
{
    *count = identity->file_root_count;
    return identity->file_roots;
}
