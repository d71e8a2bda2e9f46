#include "tls/session.h"

#include <openssl/err.h>

#include "base/address.h"
#include "base/clock.h"
#include "tls/x509.h"

#define MAX_CLIENT_CHAIN_SIZE (32 * KIB)
#define MAX_CHATTER_BURST 32
#define TUNNEL_ALPN "peerstream-tunnel/1"

/* As on the wire: a length, then the name. */
static const char *const alpn_names[] = {
    [TLS_HTTP1] = "\x08http/1.1",
    [TLS_HTTP2] = "\x02h2",
    [TLS_TUNNEL] = "\x13" TUNNEL_ALPN,
    [TLS_HTTP2_OR_TUNNEL] = "\x02h2\x13" TUNNEL_ALPN,
};

static int select_protocol(SSL *session, const uint8_t **selected, uint8_t *selected_len,
                           const uint8_t *offered, unsigned offered_len, void *arg UNUSED)
{
    const char *ours = SSL_get_app_data(session);
    int result = SSL_select_next_proto((uint8_t **)selected, selected_len, (const uint8_t *)ours,
                                       (unsigned)strlen(ours), offered, offered_len);

    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* Which roots a client must lead to depends on who it later claims to be. */
static int verify_only_servers(X509_STORE_CTX *check, void *arg UNUSED)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());

    if (SSL_is_server(session) || SSL_get_verify_mode(session) == SSL_VERIFY_NONE)
        return 1;
    return X509_verify_cert(check);
}

/* A key update, a ticket or a refused renegotiation: work for us that carries no data. */
static bool is_chatter(const SSL *session, int event, int detail)
{
    OSSL_HANDSHAKE_STATE state = SSL_get_state(session);

    if (event == SSL_CB_WRITE_ALERT)
        return (uint8_t)detail == SSL_AD_NO_RENEGOTIATION;
    return (event & SSL_CB_LOOP) &&
           (state == TLS_ST_SR_KEY_UPDATE || state == TLS_ST_CR_KEY_UPDATE ||
            state == TLS_ST_CR_SESSION_TICKET);
}

/* SSL_read() handles any amount of chatter without returning, so none of our other limits sees it.
 * Each message costs a second of credit, and a session that has none left can read no more. */
static void limit_chatter(const SSL *session, int event, int detail)
{
    static int slot = -1;

    if (!is_chatter(session, event, detail))
        return;
    if (slot < 0)
        slot = SSL_get_ex_new_index(0, NULL, NULL, NULL, NULL);

    int64_t now = clock_now() / SECOND;
    int64_t paid_off_at = MAX((intptr_t)SSL_get_ex_data(session, slot), now) + 1;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a number in the slot needs no allocation. */
    x509_must(SSL_set_ex_data((SSL *)session, slot, (void *)(intptr_t)paid_off_at));
    if (paid_off_at - now > MAX_CHATTER_BURST) {
        SSL_set_shutdown((SSL *)session, SSL_get_shutdown(session) | SSL_RECEIVED_SHUTDOWN);
        ERR_raise(ERR_LIB_SSL, SSL_R_TOO_MANY_KEY_UPDATES);
    }
}

SSL_CTX *tls_context_new(void)
{
    SSL_CTX *context = allocated(SSL_CTX_new(TLS_method()));

    x509_must(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION));
    /* A system's configuration may put P-384 first, which costs eight times as much. */
    x509_must(SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384"));
    x509_must(SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"));
    x509_must(SSL_CTX_set_ciphersuites(
        context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"));
    /* HTTP marks the end of its own messages, so a missing close_notify hides nothing. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_cert_verify_callback(context, verify_only_servers, NULL);
    SSL_CTX_set_alpn_select_cb(context, select_protocol, NULL);
    SSL_CTX_set_info_callback(context, limit_chatter);
    return context;
}

static SSL *session_new(const struct tls_identity *identity)
{
    static SSL_CTX *anonymous;
    SSL_CTX *context = identity ? tls_identity_context(identity) : NULL;

    if (context == NULL && anonymous == NULL)
        anonymous = tls_context_new();
    return allocated(SSL_new(context ? context : anonymous));
}

SSL *tls_session_server(const struct tls_identity *identity, enum tls_protocol protocol,
                        bool ask_certificate)
{
    SSL *session = session_new(identity);

    SSL_set_accept_state(session);
    x509_must(SSL_set_app_data(session, alpn_names[protocol]));
    SSL_set_verify(session, ask_certificate ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    SSL_set_max_cert_list(session, MAX_CLIENT_CHAIN_SIZE);
    return session;
}

static void expect_name(SSL *session, const char *name)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(session);

    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                                X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (host_is_ip(name) && X509_VERIFY_PARAM_set1_ip_asc(checks, name))
        return;
    /* To OpenSSL an empty name means any, and a leading dot means any subdomain. */
    if (name[0] == '\0' || name[0] == '.')
        name = "(no valid name)";
    else
        SSL_set_tlsext_host_name(session, name); /* Refuses one too long to be a name. */
    x509_must(X509_VERIFY_PARAM_set1_host(checks, name, 0));
    ERR_clear_error();
}

SSL *tls_session_client(const struct tls_identity *identity, enum tls_protocol protocol,
                        const struct tls_roots *roots, const char *name)
{
    SSL *session = session_new(identity);
    const char *alpn = alpn_names[protocol];

    SSL_set_connect_state(session);
    x509_must(SSL_set_alpn_protos(session, (const uint8_t *)alpn, (unsigned)strlen(alpn)) == 0);
    expect_name(session, name);
    if (roots->store != NULL) {
        x509_must(SSL_set1_verify_cert_store(session, roots->store));
        SSL_set_verify(session, SSL_VERIFY_PEER, NULL);
    }
    return session;
}

static void explain_name(const SSL *session, struct error *err)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param((SSL *)session);
    const char *host = X509_VERIFY_PARAM_get0_host(checks, 0);
    char *ip = host ? NULL : X509_VERIFY_PARAM_get1_ip_asc(checks);
    const X509 *leaf = sk_X509_value(SSL_get_peer_cert_chain(session), 0);
    char *held = leaf ? x509_name(leaf, GEN_DNS) : NULL;

    error_set(err, ERR_DENIED,
              "the certificate has the wrong name: it is for %s, not %s; check the address",
              held ? held : "another host", host ? host : ip);
    free(held);
    OPENSSL_free(ip);
}

static void explain_protocol(const SSL *session, unsigned long code, struct error *err)
{
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    const char *text = ERR_reason_error_string(code);

    if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_HTTP_REQUEST ||
        reason == SSL_R_PACKET_LENGTH_TOO_LONG)
        error_set(err, ERR_UNAVAILABLE, "the other end speaks plaintext, not TLS; check the port");
    else if (reason == SSL_R_TOO_MANY_KEY_UPDATES)
        error_set(err, ERR_UNAVAILABLE, "the other end sent a flood of TLS handshake messages");
    else if (reason >= SSL_AD_REASON_OFFSET)
        error_set(err, ERR_UNAVAILABLE, "the other end refused TLS: %s",
                  SSL_alert_desc_string_long(reason - SSL_AD_REASON_OFFSET));
    else if (reason != 0 && text != NULL)
        error_set(err, ERR_UNAVAILABLE, "TLS failed: %s", text);
    else if (SSL_is_server(session))
        error_set(err, ERR_UNAVAILABLE, "the client hung up during the TLS handshake");
    else
        error_set(err, ERR_UNAVAILABLE,
                  "the TLS connection was cut; check that the port is for TLS");
}

void tls_session_explain(const SSL *session, unsigned long code, struct error *err)
{
    long verdict = SSL_get_verify_result(session);

    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        explain_name(session, err);
    else if (verdict != X509_V_OK)
        x509_explain(verdict, SSL_get_peer_cert_chain(session), err);
    else
        explain_protocol(session, code, err);
    ERR_clear_error();
}

bool tls_session_is_tunnel(const SSL *session)
{
    const uint8_t *name;
    unsigned len;

    SSL_get0_alpn_selected(session, &name, &len);
    return len == strlen(TUNNEL_ALPN) && memcmp(name, TUNNEL_ALPN, len) == 0;
}

struct tls_chain *tls_session_take_chain(SSL *session)
{
    X509 *leaf = SSL_get1_peer_certificate(session);
    x509_list *held = SSL_get_peer_cert_chain(session);

    if (leaf == NULL)
        return NULL;

    x509_list *certificates = allocated(sk_X509_new_null());
    x509_must(sk_X509_push(certificates, leaf));
    /* Only a client's list begins with the leaf. */
    if (!SSL_is_server(session))
        X509_free(sk_X509_shift(held));
    while (sk_X509_num(held) > 0)
        x509_must(sk_X509_push(certificates, sk_X509_shift(held)));
    return tls_chain_new(certificates);
}

bool tls_session_sent_certificate(SSL *session)
{
    int digest;

    return SSL_get_signature_nid(session, &digest) == 1;
}
