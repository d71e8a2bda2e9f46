#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/text.h"
#include "peerstream/token.h"

#define SECRET "698c6dba-9cfb-264b-3822-4f223b70ff3c"
#define ID "96a5b9ae-bba2-0537-9e40-fd2f40ff4def"
#define NAMED "\"PeerID\":\"" ID "\",\"ServerName\":\"s\",\"EstablishmentSecret\":\"" SECRET "\""

static struct arena arena;

static int clean_up(void **state UNUSED)
{
    arena_fini(&arena);
    return 0;
}

static char *sample(void)
{
    static char *addresses[] = { "192.0.2.1:8503", "[2001:db8::1]:8503" };
    static char *manual[] = { "gateway.example:443" };
    const struct token token = {
        .addresses = addresses,
        .address_count = ARRAY_LEN(addresses),
        .manual_addresses = manual,
        .manual_address_count = ARRAY_LEN(manual),
        .server_name = "server.east.peering.example.consul",
        .peer_id = ID,
        .secret = SECRET,
        .datacenter = "east",
        .partition = "",
    };

    return token_encode(&token);
}

static void expect_refusal(const char *text, const char *cause)
{
    struct token token;
    struct error err;

    assert_false(token_decode(&arena, text, &token, &err));
    if (strstr(err.text, cause) == NULL)
        fail_msg("\"%s\" does not say \"%s\"", err.text, cause);
    assert_null(strstr(err.text, SECRET));
}

static void survives_being_wrapped_and_indented(void **state UNUSED)
{
    char *text = sample();
    struct buffer pasted = { 0 };
    struct token token;
    struct error err;

    for (size_t at = 0; at < strlen(text); at += 61)
        buffer_printf(&pasted, "  %.61s\r\n", text + at);
    assert_true(token_decode(&arena, (char *)pasted.data, &token, &err));
    assert_string_equal(token.secret, SECRET);
    assert_string_equal(token.peer_id, ID);
    assert_string_equal(token.datacenter, "east");
    assert_int_equal(token.address_count, 2);
    assert_string_equal(token.addresses[1], "[2001:db8::1]:8503");
    assert_string_equal(token.manual_addresses[0], "gateway.example:443");
    buffer_fini(&pasted);
    free(text);
}

static void is_refused_wherever_it_is_cut(void **state UNUSED)
{
    char *text = sample();

    for (size_t len = strcspn(text, "=") - 1; len >= 4; len--) {
        text[len] = '\0';
        expect_refusal(text, "cut off");
    }
    free(text);
}

static void other_text_is_not_a_token(void **state UNUSED)
{
    expect_refusal(" \n", "empty");
    expect_refusal("-----BEGIN CERTIFICATE-----", "not a peering token");
    expect_refusal(SECRET, "not a peering token");
}

static void a_bad_field_is_named(void **state UNUSED)
{
    static const struct {
        const char *json, *cause;
    } cases[] = {
        { "[]", "PeerID" },
        { "{\"PeerID\":7}", "PeerID must be a string" },
        { "{" NAMED "}", "no server addresses" },
        { "{" NAMED ",\"ServerAddresses\":[\"192.0.2.1\"]}", "HOST:PORT" },
        { "{" NAMED ",\"ServerAddresses\":[1]}", "list of strings" },
        { "{" NAMED ",\"ServerAddresses\":[\"a:1\"],\"CA\":[\"junk\"]}", "CA" },
        { "{\"PeerID\":\"" ID "\",\"ServerAddresses\":[\"a:1\"]}", "ServerName" },
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        char *text = base64_encode(bytes_of_string(cases[i].json), true);

        expect_refusal(text, cases[i].cause);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survives_being_wrapped_and_indented),
        cmocka_unit_test(is_refused_wherever_it_is_cut),
        cmocka_unit_test(other_text_is_not_a_token),
        cmocka_unit_test(a_bad_field_is_named),
    };

    return cmocka_run_group_tests_name("token", tests, NULL, clean_up);
}
