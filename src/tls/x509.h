/* OpenSSL's certificates and keys, and the insides of this folder's types. For src/tls only. */
#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/error.h"

typedef STACK_OF(X509) x509_list;

struct tls_identity;

struct tls_roots {
    size_t references;
    X509_STORE *store; /* NULL if verification is skipped. */
};

/* Every certificate in the text. Fails if there is none, or one that is damaged. Any that is in
 * `parsed`, which may be NULL, is shared and not parsed again. */
MUST_USE x509_list *x509_list_parse(const char *pem, const x509_list *parsed, struct error *err);
MUST_USE x509_list *x509_list_load(const char *file, struct error *err);
void x509_list_free(x509_list *list); /* Accepts NULL. */
/* The first certificate in the text. */
MUST_USE X509 *x509_parse(const char *pem, struct error *err);
MUST_USE EVP_PKEY *x509_key_parse(const char *pem, struct error *err);

/* For the caller to free. */
NEVER_NULL char *x509_pem(const X509 *certificate);
NEVER_NULL char *x509_key_pem(const EVP_PKEY *key);
/* The first alternative name of a type (GEN_DNS, GEN_URI) that is no wildcard, or NULL. */
char *x509_name(const X509 *certificate, int type);

int64_t x509_wall_time(const ASN1_TIME *time);

/* A store that trusts each certificate added to it, even one that is not self-signed, as Go does.
 */
NEVER_NULL X509_STORE *x509_store_new(void);

/* The path from the first of `chain` to a certificate in `store`, or NULL with ERR_DENIED.
 * `purpose` is X509_PURPOSE_SSL_CLIENT or X509_PURPOSE_SSL_SERVER. */
MUST_USE x509_list *x509_verify(x509_list *chain, X509_STORE *store, int purpose,
                                struct error *err);
/* Words an X509_V_ERR code. `chain` may be NULL. */
void x509_explain(long code, const x509_list *chain, struct error *err);

/* Aborts unless a call that can fail only for lack of memory succeeded. */
void x509_must(long result);

/* A context that presents nothing yet. It serves both roles. */
NEVER_NULL SSL_CTX *tls_context_new(void);
/* Borrowed. NULL while the identity presents nothing. */
SSL_CTX *tls_identity_context(const struct tls_identity *identity);
/* tls_roots_parse(), sharing as x509_list_parse() does. */
MUST_USE struct tls_roots *tls_roots_parse_sharing(char *const *pems, size_t count,
                                                   const x509_list *parsed, struct error *err);
/* Takes the list. */
NEVER_NULL struct tls_chain *tls_chain_new(x509_list *certificates);
