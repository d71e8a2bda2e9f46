/* TLS between two sessions in memory, and a root to issue their certificates. */
#pragma once

#include <openssl/types.h>

#include "tls/identity.h"
#include "tls/roots.h"

#define TEST_SERVER_NAME "server.east.peering.test"

struct test_root {
    char *pem, *key;
    struct tls_roots *roots;
    struct tls_identity *identity; /* A leaf for TEST_SERVER_NAME. */
};

void test_root_init(struct test_root *root);
void test_root_fini(struct test_root *root);

/* Whether a client accepts the server, and if not, why. */
MUST_USE bool handshake_verifies(const struct tls_identity *server, const struct tls_roots *roots,
                                 const char *name, struct error *err);
/* What a server that asks is shown by this client, for the caller to free; or NULL. */
struct tls_chain *handshake_chain_of(const struct tls_identity *client);

struct session_pair {
    SSL *client, *server;
};

/* Two sessions whose handshake the client has finished. `client` may be NULL. */
struct session_pair session_pair_of(const struct tls_identity *client);
void session_pair_fini(struct session_pair *pair);
