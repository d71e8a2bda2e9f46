#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/json.h"
#include "http/indent.h"
#include "http/writer.h"

static const char sample[] =
    "{\"a\": [], \"b\": {}, \"c\": [1, -9223372036854775808, 0.5, true, false, null, [[]]],"
    " \"\\\"{,:\\\\\": {\"\": \"z\xc3\xbcrich \\\\\\\" ]\"}}";

static json_t *parsed(const char *text)
{
    struct error err;

    return json_parse(bytes_of_string(text), &err);
}

static void only_integers_past_64_bits_become_reals(void **state UNUSED)
{
    json_t *value = parsed("[18446744073709551615, 9223372036854775807, 9223372036854775808,"
                           " \"\\\" 18446744073709551615\", 0.12345678901234567890123]");

    assert_true(json_real_value(json_array_get(value, 0)) == 18446744073709551615.0);
    assert_true(json_integer_value(json_array_get(value, 1)) == INT64_MAX);
    assert_true(json_is_real(json_array_get(value, 2)));
    assert_string_equal(json_string_value(json_array_get(value, 3)), "\" 18446744073709551615");
    json_decref(value);
    assert_null(parsed("[18446744073709551615, \"\\"));
    assert_null(parsed("1e999"));
}

static void expect_text(struct buffer *text, const json_t *value, size_t flags)
{
    char *expected = json_dumps(value, flags);

    assert_string_equal(text->data, expected);
    free(expected);
}

static void text_is_janssons_also_when_indented_a_byte_at_a_time(void **state UNUSED)
{
    json_t *value = parsed(sample);
    struct writer writer = { 0 };
    struct indentation indentation = { 0 };
    struct buffer indented = { 0 };

    write_json(&writer, NULL, value);
    expect_text(&writer.text, value, JSON_COMPACT);
    for (size_t i = 0; i < writer.text.len; i++) {
        struct blob *piece = blob_new(1);

        piece->data[0] = writer.text.data[i];
        piece = indent_json(&indentation, piece);
        buffer_append(&indented, piece->data, piece->len);
        blob_unref(piece);
    }
    expect_text(&indented, value, JSON_INDENT(4));
    buffer_fini(&indented);
    buffer_fini(&writer.text);
    json_decref(value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_integers_past_64_bits_become_reals),
        cmocka_unit_test(text_is_janssons_also_when_indented_a_byte_at_a_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
