#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "jobs/terraform.h"

static struct arena arena;

static struct terraform_event read_event(const char *text)
{
    struct terraform_event event;

    assert_true(terraform_read(&arena, text, &event));
    return event;
}

static void a_time_keeps_its_zone(void **state UNUSED)
{
    struct terraform_event event = read_event("{\"type\":\"log\",\"@message\":\"m\",\"@timestamp\":"
                                              "\"1970-01-01T02:00:01.234567+02:00\"}");

    assert_int_equal(event.line.time_ms, 1234);
    event = read_event("{\"type\":\"log\",\"@message\":\"m\",\"@timestamp\":"
                       "\"1970-01-01T00:00:00-03:30\"}");
    assert_int_equal(event.line.time_ms, 210 * 60 * 1000);
    event = read_event("{\"type\":\"log\",\"@message\":\"m\",\"@timestamp\":"
                       "\"1970-01-01T00:00:02Z\"}");
    assert_int_equal(event.line.time_ms, 2000);
}

static void a_warning_changes_no_resource(void **state UNUSED)
{
    struct terraform_event event = read_event(
        "{\"type\":\"diagnostic\",\"@level\":\"warn\",\"@message\":\"Warning: old\",\"diagnostic\":"
        "{\"severity\":\"warning\",\"detail\":\"use the new\",\"address\":\"a.b\"}}");

    assert_string_equal(event.line.level, "warn");
    assert_string_equal(event.line.text, "Warning: old: use the new");
    assert_false(event.has_update);
}

static void the_values_of_outputs_are_left_out(void **state UNUSED)
{
    struct terraform_event event = read_event("{\"type\":\"outputs\",\"@message\":\"Outputs: 1\","
                                              "\"outputs\":{\"password\":{\"value\":\"hidden\"}}}");

    assert_string_equal(event.line.text, "Outputs: 1");
    assert_false(event.has_update);
}

static void fields_of_the_wrong_type_are_ignored(void **state UNUSED)
{
    struct terraform_event event =
        read_event("{\"type\":\"apply_start\",\"@message\":\"m\",\"@timestamp\":3,\"hook\":[]}");

    assert_int_equal(event.line.time_ms, 0);
    assert_false(event.has_update);
}

static void other_lines_stay_as_they_are(void **state UNUSED)
{
    static const char *const lines[] = { "", "plain", "{", "[]", "{\"type\":\"mine\"}" };
    struct terraform_event event;

    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        assert_false(terraform_read(&arena, lines[i], &event));
        assert_string_equal(event.line.text, lines[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_keeps_its_zone),
        cmocka_unit_test(a_warning_changes_no_resource),
        cmocka_unit_test(the_values_of_outputs_are_left_out),
        cmocka_unit_test(fields_of_the_wrong_type_are_ignored),
        cmocka_unit_test(other_lines_stay_as_they_are),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    arena_fini(&arena);
    return failures;
}
