#include "tls/issue.h"

#include <openssl/err.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "tls/x509.h"

#define ROOT_LIFETIME (3652 * DAY)
#define BACKDATING HOUR

struct signer {
    X509 *certificate;
    EVP_PKEY *key;
};

static void signer_fini(struct signer *signer)
{
    X509_free(signer->certificate);
    EVP_PKEY_free(signer->key);
}

static bool signer_init(struct signer *signer, const char *root_pem, const char *key_pem,
                        struct error *err)
{
    signer->certificate = x509_parse(root_pem, err);
    signer->key = x509_key_parse(key_pem, err);
    if (signer->certificate != NULL && signer->key != NULL) {
        if (X509_check_private_key(signer->certificate, signer->key))
            return true;
        ERR_clear_error();
        error_set(err, ERR_INVALID, "its key belongs to another certificate");
    }
    signer_fini(signer);
    return failure_in(err, "the signing root");
}

static EVP_PKEY *key_new(void)
{
    return allocated(EVP_EC_gen("P-256"));
}

static X509 *certificate_new(EVP_PKEY *key, int64_t lifetime_ms)
{
    X509 *certificate = allocated(X509_new());
    int64_t now = clock_wall();
    uint64_t serial;

    random_bytes(&serial, sizeof(serial));
    x509_must(X509_set_version(certificate, X509_VERSION_3));
    x509_must(ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1));
    allocated(ASN1_TIME_set(X509_getm_notBefore(certificate), (now - BACKDATING) / SECOND));
    allocated(ASN1_TIME_set(X509_getm_notAfter(certificate), (now + lifetime_ms) / SECOND + 1));
    x509_must(X509_set_pubkey(certificate, key));
    return certificate;
}

static void set_common_name(X509 *certificate, const char *name)
{
    x509_must(X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                         MBSTRING_UTF8, (const uint8_t *)name, -1, -1, 0));
}

static void add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = { 0 };

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = allocated(X509V3_EXT_nconf_nid(NULL, &context, nid, value));
    x509_must(X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

static void push_name(GENERAL_NAMES *names, int type, const char *text)
{
    if (text != NULL)
        x509_must(sk_GENERAL_NAME_push(
            names, allocated(a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0))));
}

static void add_names(X509 *certificate, const char *dns, const char *uri)
{
    GENERAL_NAMES *names = allocated(GENERAL_NAMES_new());

    push_name(names, GEN_DNS, dns);
    push_name(names, GEN_URI, uri);
    if (sk_GENERAL_NAME_num(names) > 0)
        x509_must(X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0));
    GENERAL_NAMES_free(names);
}

static void make_authority(X509 *certificate)
{
    add_extension(certificate, NULL, NID_basic_constraints, "critical,CA:TRUE");
    add_extension(certificate, NULL, NID_key_usage, "critical,keyCertSign,cRLSign");
}

/* Takes the certificate, and returns it as signed PEM. */
static char *sign(X509 *certificate, const struct signer *signer)
{
    x509_must(X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate)));
    add_extension(certificate, signer->certificate, NID_subject_key_identifier, "hash");
    if (certificate != signer->certificate)
        add_extension(certificate, signer->certificate, NID_authority_key_identifier, "keyid");
    x509_must(X509_sign(certificate, signer->key, EVP_sha256()));

    char *pem = x509_pem(certificate);
    X509_free(certificate);
    return pem;
}

void tls_issue_root(const char *trust_domain, char **root_pem, char **key_pem)
{
    EVP_PKEY *key = key_new();
    X509 *root = certificate_new(key, ROOT_LIFETIME);
    char *uri = xasprintf("spiffe://%s", trust_domain);
    char id[UUID_SIZE], name[64];

    /* Issuers are looked up by name, so each root has its own. */
    uuid_random(id);
    snprintf(name, sizeof(name), "peerstream root %.13s", id);
    set_common_name(root, name);
    make_authority(root);
    add_names(root, NULL, uri);
    *root_pem = sign(root, &(struct signer){ root, key });
    *key_pem = x509_key_pem(key);
    EVP_PKEY_free(key);
    free(uri);
}

char *tls_issue_cross(const char *subject_pem, const char *root_pem, const char *key_pem,
                      int64_t lifetime_ms, struct error *err)
{
    X509 *subject = x509_parse(subject_pem, err);
    struct signer signer;
    char *pem = NULL;

    if (subject != NULL && signer_init(&signer, root_pem, key_pem, err)) {
        X509 *cross = certificate_new(X509_get0_pubkey(subject), lifetime_ms);
        x509_must(X509_set_subject_name(cross, X509_get_subject_name(subject)));
        make_authority(cross);
        pem = sign(cross, &signer);
        signer_fini(&signer);
    }
    X509_free(subject);
    return pem;
}

bool tls_issue_leaf(const struct tls_issuer *issuer, char **chain_pem, char **key_pem,
                    struct error *err)
{
    struct signer signer;

    if (!signer_init(&signer, issuer->root_pem, issuer->key_pem, err))
        return false;

    EVP_PKEY *key = key_new();
    X509 *leaf = certificate_new(key, issuer->leaf_lifetime_ms);
    set_common_name(leaf, "peerstream gateway");
    add_extension(leaf, NULL, NID_basic_constraints, "critical,CA:FALSE");
    add_extension(leaf, NULL, NID_key_usage, "critical,digitalSignature");
    add_extension(leaf, NULL, NID_ext_key_usage,
                  issuer->server_name ? "serverAuth,clientAuth" : "clientAuth");
    add_names(leaf, issuer->server_name, issuer->uri);

    /* OpenSSL follows the first issuer that fits and never backs up, so the root comes last. */
    char *leaf_pem = sign(leaf, &signer);
    *chain_pem =
        xasprintf("%s%s%s", leaf_pem, issuer->cross_pem ? issuer->cross_pem : "", issuer->root_pem);
    *key_pem = x509_key_pem(key);
    free(leaf_pem);
    EVP_PKEY_free(key);
    signer_fini(&signer);
    return true;
}

static void write_hex(char *out, size_t size, const uint8_t *data, size_t len)
{
    for (size_t i = 0, used = 0; i < len && used + sizeof(":00") <= size; i++)
        used += (size_t)snprintf(out + used, size - used, "%s%02x", i ? ":" : "", data[i]);
}

bool tls_summarize(const char *pem, struct tls_summary *summary, struct error *err)
{
    X509 *certificate = x509_parse(pem, err);
    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned hash_len = 0;
    char name[sizeof(summary->name)] = "";

    if (certificate == NULL)
        return false;
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    int key_type = key ? EVP_PKEY_get_base_id(key) : EVP_PKEY_NONE;
    *summary = (struct tls_summary){
        .key_type = key_type == EVP_PKEY_EC ? "ec" : (key_type == EVP_PKEY_RSA ? "rsa" : "other"),
        .key_bits = EVP_PKEY_get_bits(key),
        .not_before = x509_wall_time(X509_get0_notBefore(certificate)),
        .not_after = x509_wall_time(X509_get0_notAfter(certificate)),
    };
    X509_digest(certificate, EVP_sha1(), hash, &hash_len);
    write_hex(summary->fingerprint, sizeof(summary->fingerprint), hash, hash_len);

    const ASN1_OCTET_STRING *id = X509_get0_subject_key_id(certificate);
    if (id != NULL)
        write_hex(summary->key_id, sizeof(summary->key_id), id->data, (size_t)id->length);
    X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name,
                              sizeof(name));
    text_printable(summary->name, sizeof(summary->name), name);
    X509_free(certificate);
    ERR_clear_error();
    return true;
}
