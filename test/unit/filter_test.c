#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "api/filter/filter.h"
#include "api/views.h"

static const char entry[] =
    "{\"Node\": {\"Node\": \"host-1\", \"Meta\": {\"rack\": \"r1\", \"a.b\": \"\"}},"
    " \"Service\": {\"Service\": \"web\", \"Tags\": [\"v1\", \"not\", \"a \\\"b\\\"\"], \"Port\": "
    "80,"
    "  \"Address\": \"192.0.2.5\", \"Meta\": null, \"EnableTagOverride\": true,"
    "  \"TaggedAddresses\": {\"wan\": {\"Port\": 443}}},"
    " \"Checks\": [{\"Status\": \"passing\", \"ServiceTags\": []}, {\"Status\": \"warning\"}]}";

static void expect(const char *text, bool expected)
{
    struct arena arena = { 0 };
    struct error err;
    json_t *value = json_loads(entry, 0, NULL);
    struct filter *filter = filter_parse(&arena, text, health_entry_shape, &err);

    if (filter == NULL)
        fail_msg("%s: %s", text, err.text);
    if (filter_admits_json(filter, value) != expected)
        fail_msg("%s should be %s", text, expected ? "true" : "false");
    assert_true(filter_check(filter, &err));
    json_decref(value);
    arena_fini(&arena);
}

static void expect_refusal(const char *text, const char *cause)
{
    struct arena arena = { 0 };
    struct error err;

    if (filter_parse(&arena, text, health_entry_shape, &err) != NULL)
        fail_msg("%.80s should be refused", text);
    if (strstr(err.text, cause) == NULL)
        fail_msg("\"%s\" does not say \"%s\"", err.text, cause);
    arena_fini(&arena);
}

static void equality_goes_by_the_type_of_the_field(void **state UNUSED)
{
    expect("Service.Service == web", true);
    expect("Service.Service==\"Web\"", false);
    expect("Service.Service != `web`", false);
    expect("Service.Address == 192.0.2.5", true);
    expect("Service.Port == 80", true);
    expect("Service.Port == \"080\"", true);
    expect("Service.Port != -1", true);
    expect("Service.EnableTagOverride == true", true);
    expect("Service.TaggedAddresses.wan.Port == 443", true);
    expect("Node.Meta[\"a.b\"] == \"\"", true);
}

static void membership_is_of_lists_maps_and_text(void **state UNUSED)
{
    expect("v1 in Service.Tags", true);
    expect("v in Service.Tags", false);
    expect("\"not\" not in Service.Tags", false);
    expect("Service.Tags contains \"a \\\"b\\\"\"", true);
    expect("Service.Tags not contains v2", true);
    expect("rack in Node.Meta", true);
    expect("r1 in Node.Meta", false);
    expect("Node.Node contains ost", true);
    expect("notable in Service.Tags", false);
}

static void absent_fields_are_empty_but_absent_keys_equal_nothing(void **state UNUSED)
{
    expect("Service.Kind == \"\"", true);
    expect("Service.Connect.Native == false", true);
    expect("Service.Meta is empty", true);
    expect("Service.Tags is not empty", true);
    expect("Service.Meta.team == \"\"", false);
    expect("Service.Meta.team != blue", true);
    expect("Service.Meta.team is empty", true);
}

static void any_element_of_a_list_will_do(void **state UNUSED)
{
    expect("Checks.Status == warning", true);
    expect("Checks.Status != warning", true);
    expect("not Checks.Status == warning", false);
    expect("Checks.Status == critical", false);
    expect("Checks is empty", false);
    expect("Checks.Output == \"\"", true);
    expect("Checks.ServiceTags is not empty", false);
    expect("Service.Ports.Name != http", false);
    expect("Service.Ports is empty", true);
}

static void not_binds_tightest_and_or_loosest(void **state UNUSED)
{
    expect("Service.Port == 80 or Service.Port == 1 and Service.Port == 2", true);
    expect("(Service.Port == 80 or Service.Port == 1) and Service.Port == 2", false);
    expect("not Service.Port == 80 or Service.Port == 80", true);
    expect("not(Service.Port == 1 or Service.Port == 80)", false);
    expect(" not not\nService.Port == 80 ", true);
}

static void a_pattern_matches_anywhere_in_text_or_in_any_item(void **state UNUSED)
{
    expect("Service.Service matches \"^w.b$\"", true);
    expect("Service.Service matches `(?i)EB`", true);
    expect("Service.Service matches \"^eb\"", false);
    expect("Service.Service not matches \"^eb\"", true);
    expect("Node.Node matches `^\\p{L}+-\\d$`", true);
    expect("Service.Tags matches \"^v[0-9]\"", true);
    expect("Service.Tags not matches \"^v[0-9]\"", false);
    expect("Checks.Status matches \"^warn\"", true);
    expect("Service.Kind matches \"^$\"", true);
    expect("Service.Meta.team matches \".*\"", false);
}

/* How many items whose name is `len` letters are judged before the filter gives up, up to 1000. */
static int items_judged(const char *text, size_t len)
{
    struct arena arena = { 0 };
    struct error err;
    struct filter *filter = filter_parse(&arena, text, service_shape, &err);
    char *name = memset(arena_alloc(&arena, len + 2), 'a', len);
    int judged = 0;

    name[len] = '!';

    json_t *value = json_pack("{ss}", "Service", name);
    assert_non_null(filter);
    for (; judged < 1000; judged++) {
        filter_admits_json(filter, value);
        if (!filter_check(filter, &err))
            break;
    }
    json_decref(value);
    arena_fini(&arena);
    return judged;
}

static void a_pattern_may_cost_only_so_much(void **state UNUSED)
{
    assert_int_equal(items_judged("Service matches \"^(a+)+$\"", 40), 0);
    assert_int_equal(items_judged("Service matches \"a*a*a*[bc]\"", 4000), 0);
    assert_in_range(items_judged("Service matches \"^(a+)+$\"", 12), 1, 100);
    assert_int_equal(items_judged("Service matches \"^(b|c|a+)!$\"", 4000), 1000);
    assert_int_equal(items_judged("Service matches \".*(web|db).*\"", 200), 1000);
}

static void mistakes_are_named(void **state UNUSED)
{
    expect_refusal("Service.Prot == 80", "no field \"Prot\"");
    expect_refusal("Service.Tags.first == a", "no field \"first\"");
    expect_refusal("Service.Port == eighty", "number");
    expect_refusal("Service.EnableTagOverride == 2", "true nor false");
    expect_refusal("Service.Tags == v1", "use \"in\"");
    expect_refusal("8 in Service.Port", "need text");
    expect_refusal("Service.Port = 80", "column 14");
    expect_refusal("Service.Service == \"web", "closing quote");
    expect_refusal("Service.Service == \"\\u0000\"", "escapes");
    expect_refusal("Service.Service matches \"(w\"", "missing closing parenthesis");
    expect_refusal("Service.Port matches 8", "needs text");
    expect_refusal("Service.Meta matches a", "needs text");
    expect_refusal("(Service.Port == 80", "\")\" at the end");
    expect_refusal("Service.Port == 80 Service.Port == 80", "\"and\" or \"or\"");
    expect_refusal("Service.Port == 80 and", "at the end");
    expect_refusal(" ", "at the end");
}

static char *repeated(const char *before, int times, const char *after)
{
    struct buffer text = { 0 };

    for (int i = 0; i < times; i++)
        buffer_printf(&text, "%s", before);
    buffer_printf(&text, "Service.Port == 80");
    for (int i = 0; i < times; i++)
        buffer_printf(&text, "%s", after);
    return buffer_release(&text);
}

static void size_is_limited(void **state UNUSED)
{
    char *texts[] = { repeated("(", 64, ")"),
                      repeated("Service.Port == 1 or ", 255, ""),
                      repeated("(", 100000, ")"),
                      repeated("not ", 100000, ""),
                      repeated("Service.Port == 1 or ", 256, ""),
                      repeated("Service.ID matches a or ", 17, "") };

    expect(texts[0], true);
    expect(texts[1], true);
    expect_refusal(texts[2], "limit of 64");
    expect_refusal(texts[3], "limit of 64");
    expect_refusal(texts[4], "limit of 256");
    expect_refusal(texts[5], "limit of 16");
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        free(texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equality_goes_by_the_type_of_the_field),
        cmocka_unit_test(membership_is_of_lists_maps_and_text),
        cmocka_unit_test(absent_fields_are_empty_but_absent_keys_equal_nothing),
        cmocka_unit_test(any_element_of_a_list_will_do),
        cmocka_unit_test(not_binds_tightest_and_or_loosest),
        cmocka_unit_test(a_pattern_matches_anywhere_in_text_or_in_any_item),
        cmocka_unit_test(a_pattern_may_cost_only_so_much),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(size_is_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
