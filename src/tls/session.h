/* OpenSSL objects for single connections, set up alike for every user: TLS 1.2 or later, cheap key
 * exchange first, idle buffers released, and no resumption, which could outlive removed trust.
 *
 * The caller gives a session its socket, or a bufferevent, and frees it with SSL_free(). */
#pragma once

#include <openssl/types.h>

#include "base/error.h"

struct tls_identity;
struct tls_roots;

/* What ALPN offers or selects. A peer that names no protocol is taken to speak this one. */
enum tls_protocol {
    TLS_HTTP1,
    TLS_HTTP2,
    TLS_TUNNEL,          /* A data connection. This one must be named: tls_session_is_tunnel(). */
    TLS_HTTP2_OR_TUNNEL, /* For a server. */
};

/* With `ask_certificate` the handshake finishes whatever the client presents; see tls_chain. */
NEVER_NULL SSL *tls_session_server(const struct tls_identity *identity, enum tls_protocol protocol,
                                   bool ask_certificate);

/* The server must lead to `roots` and hold `name`: an IP address, or a DNS name, which is also sent
 * as SNI. An empty name matches nothing. `identity` may be NULL. Nothing is borrowed. */
NEVER_NULL SSL *tls_session_client(const struct tls_identity *identity, enum tls_protocol protocol,
                                   const struct tls_roots *roots, const char *name);

/* Why a handshake or a read failed. `code` is from ERR_peek_error() or
 * bufferevent_get_openssl_error(), and may be 0. Clears OpenSSL's error queue. */
void tls_session_explain(const SSL *session, unsigned long code, struct error *err);

bool tls_session_is_tunnel(const SSL *session);

/* Moves what the other end presented out of a session whose handshake is over; NULL if nothing. */
struct tls_chain *tls_session_take_chain(SSL *session);
/* Whether we presented a certificate in a handshake that is over. */
bool tls_session_sent_certificate(SSL *session);
