#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/network.h"

static bool contains(const char *range, const char *host)
{
    struct sockaddr_in ipv4 = { .sin_family = AF_INET };
    struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6 };
    struct network network;
    struct error err;

    assert_true(network_parse(range, &network, &err));
    if (inet_pton(AF_INET, host, &ipv4.sin_addr) == 1)
        return network_contains(&network, (struct sockaddr *)&ipv4);
    assert_int_equal(inet_pton(AF_INET6, host, &ipv6.sin6_addr), 1);
    return network_contains(&network, (struct sockaddr *)&ipv6);
}

static void a_network_ends_at_its_prefix(void **state UNUSED)
{
    assert_false(contains("192.0.2.64/26", "192.0.2.63"));
    assert_true(contains("192.0.2.64/26", "192.0.2.64"));
    assert_true(contains("192.0.2.64/26", "192.0.2.127"));
    assert_false(contains("192.0.2.64/26", "192.0.2.128"));
    assert_true(contains("192.0.2.7", "192.0.2.7"));
    assert_false(contains("192.0.2.7", "192.0.2.6"));
    assert_true(contains("2001:db8::/33", "2001:db8:7fff::1"));
    assert_false(contains("2001:db8::/33", "2001:db8:8000::1"));
}

static void the_families_stay_apart_however_they_are_spelt(void **state UNUSED)
{
    assert_true(contains("0.0.0.0/0", "192.0.2.1"));
    assert_false(contains("0.0.0.0/0", "2001:db8::1"));
    assert_true(contains("::/0", "2001:db8::1"));
    assert_false(contains("::/0", "192.0.2.1"));
    assert_false(contains("::/0", "::ffff:192.0.2.1"));
    assert_true(contains("192.0.2.0/24", "::ffff:192.0.2.1"));
    assert_true(contains("::ffff:192.0.2.0/120", "192.0.2.1"));
}

static void a_slip_is_refused(void **state UNUSED)
{
    static const char *const slips[] = {
        "",
        "/8",
        "192.0.2/24",
        "192.0.2.0/",
        "192.0.2.0/33",
        "192.0.2.0/-1",
        "192.0.2.0/24/1",
        "192.0.2.1/24",
        "2001:db8::/129",
        "[2001:db8::]/32",
        "example.com/8",
        "0000:0000:0000:0000:0000:ffff:192.100.200.1000000",
    };
    struct network network;
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(slips); i++) {
        assert_false(network_parse(slips[i], &network, &err));
        assert_non_null(strstr(err.text, slips[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_network_ends_at_its_prefix),
        cmocka_unit_test(the_families_stay_apart_however_they_are_spelt),
        cmocka_unit_test(a_slip_is_refused),
    };

    return cmocka_run_group_tests_name("network", tests, NULL, NULL);
}
