/* The grammar of DNS names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dns/name.h"

static struct dns_name parse(const char *text, const char *domain)
{
    struct buffer wire = { 0 };
    struct dns_name name;

    while (*text != '\0') {
        uint8_t len = (uint8_t)strcspn(text, ".");

        buffer_append(&wire, &len, 1);
        buffer_append(&wire, text, len);
        text += len + (text[len] == '.');
    }
    buffer_append(&wire, "", 1);
    dns_name_parse(buffer_bytes(&wire), domain, &name);
    buffer_fini(&wire);
    return name;
}

static void names_with_records_are_taken_apart(void **state UNUSED)
{
    static const struct {
        const char *text, *subject, *tag, *site;
        enum dns_name_kind kind;
        bool site_is_peer;
    } cases[] = {
        { "WEB.Service.Consul", "web", "", "", DNS_NAME_SERVICE, false },
        { "v1.2.web.service.consul", "web", "v1.2", "", DNS_NAME_SERVICE, false },
        { "web.service.east.consul", "web", "", "east", DNS_NAME_SERVICE, false },
        { "v1.web.service.east.peer.consul", "web", "v1", "east", DNS_NAME_SERVICE, true },
        { "_web._v1.service.east.peer.consul", "web", "v1", "east", DNS_NAME_SERVICE, true },
        { "_web._tcp.service.consul", "web", "", "", DNS_NAME_SERVICE, false },
        { "web.service.east.dc.consul", "web", "", "east", DNS_NAME_SERVICE, false },
        { "web.service.dc.consul", "web", "", "dc", DNS_NAME_SERVICE, false },
        { "web.service.default.ns.default.ap.east.dc.consul", "web", "", "east", DNS_NAME_SERVICE,
          false },
        { "_web._v1.2.service.consul", "web", "v1.2", "", DNS_NAME_SERVICE, false },
        { "_web._tcp.east.peer.consul", "web", "", "east", DNS_NAME_SERVICE, true },
        { "a.node.east.dc.consul", "a", "", "east", DNS_NAME_NODE, false },
        { "_web._tcp.consul", "web", "", "", DNS_NAME_SERVICE, false },
        { "node.service.consul", "node", "", "", DNS_NAME_SERVICE, false },
        { "service.service.consul", "service", "", "", DNS_NAME_SERVICE, false },
        { "web.service.peer.consul", "web", "", "peer", DNS_NAME_SERVICE, false },
        { "web.service.node.peer.consul", "web", "", "node", DNS_NAME_SERVICE, true },
        { "v1.web.failover.consul", "web", "v1", "", DNS_NAME_FAILOVER, false },
        { "a.example.node.east.peer.consul", "a.example", "", "east", DNS_NAME_NODE, true },
        { "C000020C.addr.east.consul", "192.0.2.12", "", "east", DNS_NAME_ADDRESS, false },
        { "20010db8000000000000000000000006.addr.consul", "2001:db8::6", "", "", DNS_NAME_ADDRESS,
          false },
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct dns_name name = parse(cases[i].text, "consul");

        assert_string_equal(name.subject, cases[i].subject);
        assert_string_equal(name.tag, cases[i].tag);
        assert_string_equal(name.site, cases[i].site);
        assert_int_equal(name.kind, cases[i].kind);
        assert_int_equal(name.site_is_peer, cases[i].site_is_peer);
    }
}

static void expect_kind(enum dns_name_kind kind, const char *const *texts)
{
    for (; *texts != NULL; texts++)
        if (parse(*texts, "consul").kind != kind)
            fail_msg("\"%s\" is not of kind %d", *texts, kind);
}

static void other_names_are_told_apart(void **state UNUSED)
{
    expect_kind(DNS_NAME_FOREIGN, (const char *[]){ "", "xconsul", "consul.invalid", NULL });
    expect_kind(DNS_NAME_APEX, (const char *[]){ "CONSUL", NULL });
    expect_kind(DNS_NAME_INTERIOR,
                (const char *[]){ "service.consul", "peer.consul", "east.peer.consul",
                                  "node.east.peer.consul", "_tcp.service.consul", NULL });
    expect_kind(DNS_NAME_UNKNOWN,
                (const char *[]){ "web.connect.consul", "web.service.east.peer.west.dc.consul",
                                  "web.failover.east.consul", "c000020.addr.consul",
                                  "c000020g.addr.consul", "_._tcp.service.consul", NULL });
}

static void a_domain_may_have_several_labels(void **state UNUSED)
{
    assert_string_equal(parse("web.service.sd.Example", "sd.example").subject, "web");
    assert_int_equal(parse("web.service.example", "sd.example").kind, DNS_NAME_FOREIGN);
    assert_int_equal(parse("example", "sd.example").kind, DNS_NAME_FOREIGN);
}

static void a_nul_does_not_shorten_a_label(void **state UNUSED)
{
    static const char wire[] = "\5web\0x\7service\6consul";
    struct dns_name name;

    dns_name_parse(bytes_of(wire, sizeof(wire)), "consul", &name);
    assert_int_equal(strlen(name.subject), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_with_records_are_taken_apart),
        cmocka_unit_test(other_names_are_told_apart),
        cmocka_unit_test(a_domain_may_have_several_labels),
        cmocka_unit_test(a_nul_does_not_shorten_a_label),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
