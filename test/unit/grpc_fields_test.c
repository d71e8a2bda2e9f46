#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "grpc/fields.h"

static struct arena arena;
static struct fields fields;

static int reset(void **state UNUSED)
{
    arena_fini(&arena);
    fields_fini(&fields);
    return 0;
}

static const struct fields *only(const char *name, const char *value)
{
    fields_fini(&fields);
    fields_add_text(&fields, name, value);
    return &fields;
}

static struct grpc_status failure_with(const char *name, const char *value)
{
    only("grpc-status", "9");
    fields_add_text(&fields, name, value);
    return fields_get_status(&fields, &arena);
}

static void a_status_crosses_with_its_message_and_detail(void **state UNUSED)
{
    const struct grpc_status sent = { .code = GRPC_FAILED_PRECONDITION,
                                      .message = " 100% naïve ",
                                      .detail_url = "example/Hint",
                                      .detail = bytes_of("\0\1", 2) };

    fields_add_status(&fields, &sent);
    assert_string_equal(fields_get(&fields, "grpc-status"), "9");
    assert_string_equal(fields_get(&fields, "grpc-message"), "%20100%25 na%C3%AFve%20");
    assert_null(strchr(fields_get(&fields, "grpc-status-details-bin"), '='));

    struct grpc_status got = fields_get_status(&fields, &arena);
    assert_int_equal(got.code, sent.code);
    assert_string_equal(got.message, sent.message);
    assert_string_equal(got.detail_url, sent.detail_url);
    assert_true(bytes_equal(got.detail, sent.detail));
    assert_true(got.from_peer);
}

static void a_bad_message_never_changes_the_code(void **state UNUSED)
{
    static const char *const cases[][2] = {
        { "50%", "50%" },   { "%4", "%4" },           { "%zz%41", "%zzA" },
        { "a%00b", "a?b" }, { "%1b[2J%0a", "?[2J?" }, { "%ff", "?" },
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct grpc_status status = failure_with("grpc-message", cases[i][0]);
        assert_int_equal(status.code, GRPC_FAILED_PRECONDITION);
        assert_string_equal(status.message, cases[i][1]);
    }
}

static void details_are_read_with_or_without_padding(void **state UNUSED)
{
    static const char name[] = "grpc-status-details-bin";

    assert_string_equal(failure_with(name, "CAkaAwoBdQ").detail_url, "u");
    assert_string_equal(failure_with(name, "CAkaAwoBdQ==").detail_url, "u");
    assert_null(failure_with(name, "not base64!").detail_url);
    assert_null(failure_with(name, "CAkaAwoB").detail_url);
}

static void a_missing_or_strange_code_is_never_success(void **state UNUSED)
{
    static const char *const strange[] = { "", "17", "-0", "0x0", "99999999999999999999" };

    assert_int_equal(fields_get_status(&fields, &arena).code, GRPC_INTERNAL);
    for (size_t i = 0; i < ARRAY_LEN(strange); i++)
        assert_int_equal(fields_get_status(only("grpc-status", strange[i]), &arena).code,
                         GRPC_UNKNOWN);
}

static void timeouts_take_every_unit_and_round_up(void **state UNUSED)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        { "2H", 2 * HOUR }, { "3M", 3 * MINUTE }, { "4S", 4000 },  { "5m", 5 },
        { "1001u", 2 },     { "1n", 1 },          { "0m", 0 },     { "123456789S", NEVER },
        { "5", NEVER },     { "S", NEVER },       { "5s", NEVER }, { "-5S", NEVER },
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_int_equal(fields_get_timeout(only("grpc-timeout", cases[i].text)), cases[i].ms);
    fields_fini(&fields);
    fields_add_timeout(&fields, 30 * DAY);
    assert_in_range(fields_get_timeout(&fields), 30 * DAY, 30 * DAY + MINUTE);
}

static void only_grpc_content_types_count(void **state UNUSED)
{
    assert_false(fields_are_grpc(&fields));
    assert_true(fields_are_grpc(only("content-type", "application/grpc+proto")));
    assert_false(fields_are_grpc(only("content-type", "application/grpc-web")));
}

static void every_kind_of_error_keeps_its_kind_across_a_call(void **state UNUSED)
{
    for (enum error_kind kind = ERR_INVALID; kind <= ERR_INTERNAL; kind++) {
        struct error sent, got;

        error_set(&sent, kind, "why");
        struct grpc_status status = grpc_status_of(&sent);
        grpc_status_to_error(&status, &got);
        assert_int_equal(got.kind, kind);
        assert_string_equal(got.text, "why");
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_status_crosses_with_its_message_and_detail),
        TEST(a_bad_message_never_changes_the_code),
        TEST(details_are_read_with_or_without_padding),
        TEST(a_missing_or_strange_code_is_never_success),
        TEST(timeouts_take_every_unit_and_round_up),
        TEST(only_grpc_content_types_count),
        TEST(every_kind_of_error_keeps_its_kind_across_a_call),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
