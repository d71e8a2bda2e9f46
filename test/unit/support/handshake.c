#include "handshake.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/clock.h"
#include "tls/issue.h"
#include "tls/session.h"

void test_root_init(struct test_root *root)
{
    struct error err;

    tls_issue_root("test", &root->pem, &root->key);
    root->roots = allocated(tls_roots_parse(&root->pem, 1, &err));
    root->identity = tls_identity_new();

    const struct tls_issuer issuer = { .root_pem = root->pem,
                                       .key_pem = root->key,
                                       .server_name = TEST_SERVER_NAME,
                                       .leaf_lifetime_ms = HOUR };
    if (!tls_identity_issue(root->identity, &issuer, &err))
        abort();
}

void test_root_fini(struct test_root *root)
{
    tls_identity_free(root->identity);
    tls_roots_unref(root->roots);
    free(root->pem);
    free(root->key);
}

static bool shake_hands(SSL *client, SSL *server, struct error *err)
{
    BIO *near, *far;
    int result = 0;

    BIO_new_bio_pair(&near, 64 * KIB, &far, 64 * KIB);
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    for (int flights = 0; result != 1 && flights < 4; flights++) {
        ERR_clear_error();
        result = SSL_do_handshake(client);
        if (result != 1 && SSL_get_error(client, result) != SSL_ERROR_WANT_READ)
            break;
        SSL_do_handshake(server);
    }
    if (result != 1)
        tls_session_explain(client, ERR_peek_error(), err);
    return result == 1;
}

bool handshake_verifies(const struct tls_identity *server, const struct tls_roots *roots,
                        const char *name, struct error *err)
{
    struct session_pair pair = { tls_session_client(NULL, TLS_HTTP2, roots, name),
                                 tls_session_server(server, TLS_HTTP2, true) };
    bool ok = shake_hands(pair.client, pair.server, err);

    session_pair_fini(&pair);
    return ok;
}

struct session_pair session_pair_of(const struct tls_identity *client)
{
    struct test_root root;
    struct error err;

    test_root_init(&root);
    struct session_pair pair = {
        tls_session_client(client, TLS_HTTP2, root.roots, TEST_SERVER_NAME),
        tls_session_server(root.identity, TLS_HTTP2, true),
    };
    if (!shake_hands(pair.client, pair.server, &err))
        abort();
    test_root_fini(&root);
    return pair;
}

void session_pair_fini(struct session_pair *pair)
{
    SSL_free(pair->client);
    SSL_free(pair->server);
}

struct tls_chain *handshake_chain_of(const struct tls_identity *client)
{
    struct session_pair pair = session_pair_of(client);
    struct tls_chain *chain = tls_session_take_chain(pair.server);

    session_pair_fini(&pair);
    return chain;
}
