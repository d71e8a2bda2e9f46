#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/bytes.h"
#include "support/handshake.h"
#include "support/turning.h"
#include "tls/issue.h"
#include "tls/session.h"
#include "tls/x509.h"

static struct test_root east, west;
static struct tls_identity *subject;
static struct error err;

static int set_up(void **state UNUSED)
{
    test_root_init(&east);
    test_root_init(&west);
    subject = tls_identity_new();
    return 0;
}

static int tear_down(void **state UNUSED)
{
    tls_identity_free(subject);
    test_root_fini(&east);
    test_root_fini(&west);
    loop_fini();
    return 0;
}

static struct tls_issuer issuer_of(const struct test_root *root, int64_t lifetime_ms)
{
    return (struct tls_issuer){ .root_pem = root->pem,
                                .key_pem = root->key,
                                .server_name = TEST_SERVER_NAME,
                                .leaf_lifetime_ms = lifetime_ms };
}

/* Presents a leaf that is not renewed, followed by other certificates than its own issuer's. */
static void present_with(const struct tls_issuer *issuer, const char *issuers_pem)
{
    char *chain, *key;

    assert_true(tls_issue_leaf(issuer, &chain, &key, &err));
    char *forged =
        xasprintf("%.*s%s", (int)(strlen(chain) - strlen(issuer->root_pem)), chain, issuers_pem);
    assert_true(tls_identity_set(subject, forged, key, &err));
    free(forged);
    free(chain);
    free(key);
}

static void a_root_lasts_ten_years_from_an_hour_ago(void **state UNUSED)
{
    struct tls_summary summary;

    assert_true(tls_summarize(east.pem, &summary, &err));
    assert_in_range(clock_wall() - summary.not_before, HOUR, HOUR + MINUTE);
    assert_in_range(summary.not_after - clock_wall(), 3650 * DAY, 3653 * DAY);
    assert_string_equal(summary.key_type, "ec");
    assert_int_equal(summary.key_bits, 256);
    assert_int_equal(strlen(summary.fingerprint), 59);
}

static void a_server_needs_the_right_root_and_name(void **state UNUSED)
{
    static const char *const wrong_names[] = { "other.test", "", ".peering.test", "127.0.0.1",
                                               "peerstream gateway" };

    assert_true(handshake_verifies(east.identity, east.roots, TEST_SERVER_NAME, &err));
    assert_false(handshake_verifies(east.identity, west.roots, TEST_SERVER_NAME, &err));
    assert_non_null(strstr(err.text, "unknown root"));
    for (size_t i = 0; i < ARRAY_LEN(wrong_names); i++) {
        assert_false(handshake_verifies(east.identity, east.roots, wrong_names[i], &err));
        assert_non_null(strstr(err.text, "wrong name: it is for " TEST_SERVER_NAME));
    }
    assert_false(handshake_verifies(subject, east.roots, TEST_SERVER_NAME, &err));
    assert_non_null(strstr(err.text, "refused TLS"));
}

static void an_expired_leaf_is_refused_in_both_roles(void **state UNUSED)
{
    struct tls_issuer issuer = issuer_of(&east, -MINUTE);

    present_with(&issuer, east.pem);
    assert_false(handshake_verifies(subject, east.roots, TEST_SERVER_NAME, &err));
    assert_non_null(strstr(err.text, "expired at"));

    struct tls_chain *chain = handshake_chain_of(subject);
    assert_null(tls_chain_root(chain, &err));
    assert_false(tls_chain_verify(chain, east.roots, &err));
    assert_non_null(strstr(err.text, "expired at"));
    tls_chain_free(chain);
}

static void skipping_verification_admits_servers_and_no_clients(void **state UNUSED)
{
    struct tls_roots *any = tls_roots_unverified();
    struct tls_chain *chain = handshake_chain_of(east.identity);

    assert_true(handshake_verifies(east.identity, any, "other.test", &err));
    assert_false(tls_chain_verify(chain, any, &err));
    tls_chain_free(chain);
    tls_roots_unref(any);
}

static void assert_leads_to(const struct tls_chain *chain, const struct test_root *root)
{
    char *pem = tls_chain_root(chain, &err);

    assert_string_equal(pem, root->pem);
    assert_true(tls_chain_verify(chain, root->roots, &err));
    assert_true(tls_chain_verify_pems(chain, &pem, 1, &err));
    free(pem);
}

static void a_chain_is_the_same_when_shrunk(void **state UNUSED)
{
    struct tls_chain *chain = handshake_chain_of(west.identity);

    assert_leads_to(chain, &west);
    assert_false(tls_chain_verify(chain, east.roots, &err));
    assert_int_equal(err.kind, ERR_DENIED);
    tls_chain_shrink(chain);
    tls_chain_shrink(chain);
    assert_leads_to(chain, &west);
    tls_chain_free(chain);
}

static bool server_takes_chain_of_size(size_t size)
{
    struct tls_issuer issuer = issuer_of(&west, HOUR);
    struct buffer issuers = { 0 };
    X509 *root = x509_parse(west.pem, &err);

    for (size_t i = 0; i < size / (size_t)i2d_X509(root, NULL); i++)
        buffer_printf(&issuers, "%s", west.pem);
    present_with(&issuer, (const char *)issuers.data);

    struct session_pair pair = session_pair_of(subject);
    bool taken = SSL_is_init_finished(pair.server);
    session_pair_fini(&pair);
    buffer_fini(&issuers);
    X509_free(root);
    return taken;
}

static void a_clients_chain_is_limited_to_32_kib(void **state UNUSED)
{
    assert_true(server_takes_chain_of_size(30 * KIB));
    assert_false(server_takes_chain_of_size(33 * KIB));
}

static void a_real_consuls_leaf_verifies(void **state UNUSED)
{
    x509_list *chain = x509_list_load("test/fixtures/consul-chain.pem", &err);
    X509_STORE *store = x509_store_new();
    X509 *root = sk_X509_pop(chain);
    SSL *client =
        tls_session_client(NULL, TLS_HTTP2, east.roots,
                           "server.east.peering.59b1ac14-d6ea-6eb0-3485-1945e129895b.consul");
    X509_VERIFY_PARAM *checks = SSL_get0_param(client);

    X509_VERIFY_PARAM_set_time(checks, (x509_wall_time(X509_get0_notBefore(root)) + DAY) / SECOND);
    assert_true(X509_STORE_set1_param(store, checks) && X509_STORE_add_cert(store, root));

    x509_list *path = x509_verify(chain, store, X509_PURPOSE_SSL_SERVER, &err);
    assert_int_equal(sk_X509_num(path), 2);
    x509_list_free(path);
    x509_list_free(chain);
    SSL_free(client);
    X509_free(root);
    X509_STORE_free(store);
}

static void showing_anothers_root_proves_nothing(void **state UNUSED)
{
    struct tls_issuer issuer = issuer_of(&west, HOUR);

    assert_null(handshake_chain_of(subject));
    present_with(&issuer, east.pem);

    struct tls_chain *chain = handshake_chain_of(subject);
    assert_false(tls_chain_verify(chain, east.roots, &err));
    assert_false(tls_chain_verify_pems(chain, &east.pem, 1, &err));
    assert_null(tls_chain_root(chain, &err));
    tls_chain_free(chain);
}

static void a_cross_signed_leaf_leads_to_both_roots(void **state UNUSED)
{
    char *cross = tls_issue_cross(west.pem, east.pem, east.key, DAY, &err);
    struct tls_issuer issuer = issuer_of(&west, HOUR);

    issuer.cross_pem = cross;
    assert_true(tls_identity_issue(subject, &issuer, &err));
    assert_true(handshake_verifies(subject, east.roots, TEST_SERVER_NAME, &err));
    assert_true(handshake_verifies(subject, west.roots, TEST_SERVER_NAME, &err));

    struct tls_chain *chain = handshake_chain_of(subject);
    tls_chain_shrink(chain);
    assert_leads_to(chain, &west);
    assert_true(tls_chain_verify(chain, east.roots, &err));
    tls_chain_free(chain);
    free(cross);
}

static void an_expired_cross_certificate_ends_only_the_old_path(void **state UNUSED)
{
    char *cross = tls_issue_cross(west.pem, east.pem, east.key, -MINUTE, &err);
    struct tls_issuer issuer = issuer_of(&west, HOUR);

    issuer.cross_pem = cross;
    assert_true(tls_identity_issue(subject, &issuer, &err));
    assert_true(handshake_verifies(subject, west.roots, TEST_SERVER_NAME, &err));
    assert_false(handshake_verifies(subject, east.roots, TEST_SERVER_NAME, &err));
    assert_non_null(strstr(err.text, "pair again"));
    free(cross);
}

static void a_leaf_renews_itself(void **state UNUSED)
{
    struct tls_issuer issuer = issuer_of(&east, 3 * SECOND);

    assert_true(tls_identity_issue(subject, &issuer, &err));
    int64_t first_expiry = tls_identity_expiry(subject);
    TURN_UNTIL(tls_identity_expiry(subject) > first_expiry);
    assert_true(handshake_verifies(subject, east.roots, TEST_SERVER_NAME, &err));
}

static void bad_input_changes_nothing(void **state UNUSED)
{
    char *cut = xasprintf("%s%.200s", east.pem, west.pem), *empty = "";
    struct tls_issuer mismatched = issuer_of(&west, HOUR);

    assert_null(tls_roots_parse(NULL, 0, &err));
    assert_null(tls_roots_parse(&empty, 1, &err));
    assert_null(tls_roots_parse(&cut, 1, &err));
    assert_string_equal(err.text, "PEM certificate 2 is damaged");

    mismatched.key_pem = east.key;
    assert_false(tls_identity_issue(east.identity, &mismatched, &err));
    assert_false(tls_identity_set(east.identity, west.pem, east.key, &err));
    assert_non_null(strstr(err.text, "does not belong"));
    assert_true(handshake_verifies(east.identity, east.roots, TEST_SERVER_NAME, &err));
    free(cut);
}

static bool reads_after_key_updates(SSL *writer, SSL *reader, int count)
{
    char byte = 'x';

    for (int i = 0; i < count; i++)
        assert_true(SSL_key_update(writer, SSL_KEY_UPDATE_REQUESTED) && SSL_do_handshake(writer));
    assert_int_equal(SSL_write(writer, &byte, 1), 1);
    if (SSL_read(reader, &byte, 1) == 1)
        return true;
    tls_session_explain(reader, ERR_peek_error(), &err);
    return false;
}

static void key_updates_are_taken_but_not_a_flood_of_them(void **state UNUSED)
{
    for (int from_client = 0; from_client < 2; from_client++) {
        struct session_pair pair = session_pair_of(NULL);
        SSL *writer = from_client ? pair.client : pair.server;
        SSL *reader = from_client ? pair.server : pair.client;

        assert_true(reads_after_key_updates(writer, reader, 32));
        assert_false(reads_after_key_updates(writer, reader, 1000));
        assert_non_null(strstr(err.text, "flood"));
        session_pair_fini(&pair);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_root_lasts_ten_years_from_an_hour_ago),
        TEST(a_server_needs_the_right_root_and_name),
        TEST(an_expired_leaf_is_refused_in_both_roles),
        TEST(skipping_verification_admits_servers_and_no_clients),
        TEST(a_chain_is_the_same_when_shrunk),
        TEST(a_clients_chain_is_limited_to_32_kib),
        TEST(a_real_consuls_leaf_verifies),
        TEST(showing_anothers_root_proves_nothing),
        TEST(a_cross_signed_leaf_leads_to_both_roots),
        TEST(an_expired_cross_certificate_ends_only_the_old_path),
        TEST(a_leaf_renews_itself),
        TEST(bad_input_changes_nothing),
        TEST(key_updates_are_taken_but_not_a_flood_of_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
