/* Opening a connection from our side. */
#pragma once

#include "h2/connection.h"
#include "tls/session.h"

/* Copied or counted, except for the identity, which must outlive the connection. */
struct h2_dial_options {
    struct tls_identity *identity; /* NULL means plaintext; an empty one, no certificate. */
    struct tls_roots *roots;       /* The server must lead to one of these, */
    const char *server_name;       /* and hold this name or IP address; NULL means its host. */
    enum tls_protocol protocol;
    int64_t timeout_ms; /* Until the handshake is over. */
};

/* Connects to its `peer_address`. It then opens, or breaks with `step` and `was_refused` set. */
void h2_dial(struct h2_connection *connection, const struct h2_dial_options *options);
