#include "tls/x509.h"

#include <openssl/err.h>
#include <time.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_FILE_SIZE (4 * MIB)
#define SECURITY_LEVEL 2 /* No RSA under 2048 bits, and no SHA-1. */

void x509_must(long result)
{
    if (result > 0)
        return;
    log_error("OpenSSL failed: %s", ERR_error_string(ERR_get_error(), NULL));
    abort();
}

/* Without this OpenSSL would ask for a pass phrase on the terminal. */
static int no_pass_phrase(char *out UNUSED, int size UNUSED, int writing UNUSED, void *arg UNUSED)
{
    return -1;
}

/* OpenSSL 3.0 takes as long to parse a certificate as to check two signatures. */
static X509 *decode(struct bytes der, const x509_list *parsed)
{
    for (int i = 0; i < sk_X509_num(parsed); i++) {
        X509 *candidate = sk_X509_value(parsed, i);
        uint8_t *encoded = NULL;
        int len = i2d_X509(candidate, &encoded);
        bool is_same = len > 0 && bytes_equal(der, bytes_of(encoded, (size_t)len));

        OPENSSL_free(encoded);
        if (is_same && X509_up_ref(candidate))
            return candidate;
    }
    return d2i_X509(NULL, &der.data, (long)der.len);
}

static X509 *read_next(BIO *in, const x509_list *parsed)
{
    uint8_t *der;
    long len;

    if (!PEM_bytes_read_bio(&der, &len, NULL, PEM_STRING_X509, in, no_pass_phrase, NULL))
        return NULL;

    X509 *certificate = decode(bytes_of(der, (size_t)len), parsed);
    OPENSSL_free(der);
    return certificate;
}

x509_list *x509_list_parse(const char *pem, const x509_list *parsed, struct error *err)
{
    BIO *in = allocated(BIO_new_mem_buf(pem, -1));
    x509_list *list = allocated(sk_X509_new_null());
    X509 *certificate;

    while ((certificate = read_next(in, parsed)) != NULL)
        x509_must(sk_X509_push(list, certificate));
    bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    BIO_free(in);

    if (at_end && sk_X509_num(list) > 0)
        return list;
    if (at_end)
        error_set(err, ERR_INVALID, "no PEM certificate found (-----BEGIN CERTIFICATE-----)");
    else
        error_set(err, ERR_INVALID, "PEM certificate %d is damaged", sk_X509_num(list) + 1);
    x509_list_free(list);
    return NULL;
}

x509_list *x509_list_load(const char *file, struct error *err)
{
    struct buffer text = { 0 };
    bool was_read = file_read(file, MAX_FILE_SIZE, &text, err);
    char *pem = buffer_release(&text);
    x509_list *list = was_read ? x509_list_parse(pem, NULL, err) : NULL;

    if (was_read && list == NULL)
        error_prefix(err, "%s", file);
    free(pem);
    return list;
}

void x509_list_free(x509_list *list)
{
    sk_X509_pop_free(list, X509_free);
}

X509 *x509_parse(const char *pem, struct error *err)
{
    x509_list *list = x509_list_parse(pem, NULL, err);
    X509 *first = list ? sk_X509_shift(list) : NULL;

    x509_list_free(list);
    return first;
}

EVP_PKEY *x509_key_parse(const char *pem, struct error *err)
{
    BIO *in = allocated(BIO_new_mem_buf(pem, -1));
    EVP_PKEY *key = PEM_read_bio_PrivateKey(in, NULL, no_pass_phrase, NULL);

    ERR_clear_error();
    BIO_free(in);
    if (key == NULL)
        error_set(err, ERR_INVALID, "no PEM private key found, or it needs a pass phrase");
    return key;
}

static char *release_text(BIO *out)
{
    char *data;
    long len = BIO_get_mem_data(out, &data);
    char *text = xstrndup(data, (size_t)len);

    BIO_free(out);
    return text;
}

char *x509_pem(const X509 *certificate)
{
    BIO *out = allocated(BIO_new(BIO_s_mem()));

    x509_must(PEM_write_bio_X509(out, certificate));
    return release_text(out);
}

char *x509_key_pem(const EVP_PKEY *key)
{
    BIO *out = allocated(BIO_new(BIO_s_mem()));

    x509_must(PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL));
    return release_text(out);
}

char *x509_name(const X509 *certificate, int type)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    char *found = NULL;

    for (int i = 0; found == NULL && i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        if (name->type != type)
            continue;
        struct bytes text = bytes_of(name->d.ia5->data, (size_t)name->d.ia5->length);
        if (text.len > 0 && text.data[0] != '*' && text_is_valid(text))
            found = xstrndup((const char *)text.data, text.len);
    }
    GENERAL_NAMES_free(names);
    return found;
}

int64_t x509_wall_time(const ASN1_TIME *time)
{
    struct tm parts;

    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) * SECOND : 0;
}

X509_STORE *x509_store_new(void)
{
    X509_STORE *store = allocated(X509_STORE_new());

    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    return store;
}

x509_list *x509_verify(x509_list *chain, X509_STORE *store, int purpose, struct error *err)
{
    X509_STORE_CTX *check = allocated(X509_STORE_CTX_new());
    x509_list *path = NULL;

    x509_must(X509_STORE_CTX_init(check, store, sk_X509_value(chain, 0), chain));
    X509_STORE_CTX_set_purpose(check, purpose);
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check), SECURITY_LEVEL);
    if (X509_verify_cert(check) == 1)
        path = allocated(X509_STORE_CTX_get1_chain(check));
    else
        x509_explain(X509_STORE_CTX_get_error(check), X509_STORE_CTX_get0_chain(check), err);
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return path;
}

static void explain_dates(const x509_list *chain, struct error *err)
{
    int64_t now = clock_wall();

    error_set(err, ERR_DENIED, "a trusted root has expired or is not yet valid");
    for (int i = sk_X509_num(chain) - 1; i >= 0; i--) {
        int64_t from = x509_wall_time(X509_get0_notBefore(sk_X509_value(chain, i)));
        int64_t until = x509_wall_time(X509_get0_notAfter(sk_X509_value(chain, i)));
        const char *which = i == 0 ? "the certificate" : "the certificate's issuer";

        if (now >= until)
            error_set(err, ERR_DENIED, "%s expired at %s; check both clocks, or %s", which,
                      date_text(until).text, i == 0 ? "renew it" : "pair again");
        else if (now < from)
            error_set(err, ERR_DENIED, "%s is not valid until %s; check both clocks", which,
                      date_text(from).text);
    }
}

void x509_explain(long code, const x509_list *chain, struct error *err)
{
    switch (code) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        explain_dates(chain, err);
        break;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
        error_set(err, ERR_DENIED,
                  "the certificate is from an unknown root; check the address and the trusted "
                  "roots, or pair again if a peer's root has changed");
        break;
    case X509_V_ERR_INVALID_PURPOSE:
        error_set(err, ERR_DENIED,
                  "the certificate's key usage does not allow this role; a gateway's needs both "
                  "serverAuth and clientAuth");
        break;
    default:
        error_set(err, ERR_DENIED, "the certificate is not valid: %s",
                  X509_verify_cert_error_string(code));
    }
}
