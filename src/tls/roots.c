#include "tls/roots.h"

#include <openssl/err.h>

#include "tls/x509.h"

static struct tls_roots *roots_new(X509_STORE *store)
{
    struct tls_roots *roots = NEW(struct tls_roots);

    roots->references = 1;
    roots->store = store;
    return roots;
}

/* Takes the list, which is NULL if it could not be read. */
static bool add_list(struct tls_roots *roots, x509_list *list)
{
    if (list == NULL)
        return false;
    for (int i = 0; i < sk_X509_num(list); i++)
        x509_must(X509_STORE_add_cert(roots->store, sk_X509_value(list, i)));
    x509_list_free(list);
    ERR_clear_error();
    return true;
}

struct tls_roots *tls_roots_parse_sharing(char *const *pems, size_t count, const x509_list *parsed,
                                          struct error *err)
{
    struct tls_roots *roots = roots_new(x509_store_new());
    bool ok = count > 0 || failure(err, ERR_INVALID, "no root certificate was given");

    for (size_t i = 0; ok && i < count; i++)
        ok = add_list(roots, x509_list_parse(pems[i], parsed, err));
    if (ok)
        return roots;
    tls_roots_unref(roots);
    return NULL;
}

struct tls_roots *tls_roots_parse(char *const *pems, size_t count, struct error *err)
{
    return tls_roots_parse_sharing(pems, count, NULL, err);
}

struct tls_roots *tls_roots_load(const char *file, struct error *err)
{
    struct tls_roots *roots = roots_new(x509_store_new());

    if (add_list(roots, x509_list_load(file, err)))
        return roots;
    tls_roots_unref(roots);
    return NULL;
}

struct tls_roots *tls_roots_system(void)
{
    struct tls_roots *roots = roots_new(x509_store_new());

    x509_must(X509_STORE_set_default_paths(roots->store));
    return roots;
}

struct tls_roots *tls_roots_unverified(void)
{
    return roots_new(NULL);
}

struct tls_roots *tls_roots_ref(struct tls_roots *roots)
{
    if (roots != NULL)
        roots->references++;
    return roots;
}

void tls_roots_unref(struct tls_roots *roots)
{
    if (roots == NULL || --roots->references > 0)
        return;
    X509_STORE_free(roots->store);
    free(roots);
}
