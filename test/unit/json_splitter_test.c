#include "base/json_splitter.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The objects and then the envelope, or the error. It must not matter how the text is cut up. */
static void expect(enum json_layout layout, const char *text, const char *expected)
{
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        struct json_splitter splitter = { .layout = layout };
        struct buffer seen = { 0 };
        struct error err;
        json_t *object;
        bool ok = true;

        for (size_t at = 0; ok && at < strlen(text); at += piece) {
            json_splitter_add(&splitter, bytes_of(text + at, MIN(piece, strlen(text) - at)));
            while ((ok = json_splitter_next(&splitter, &object, &err)) && object != NULL) {
                char *dump = json_dumps(object, JSON_COMPACT);

                buffer_printf(&seen, "%s|", dump);
                free(dump);
                json_decref(object);
            }
        }
        buffer_printf(&seen, "%s",
                      !ok                     ? err.text
                      : splitter.envelope.len ? (char *)splitter.envelope.data
                                              : "");
        assert_string_equal(seen.data, expected);
        buffer_fini(&seen);
        json_splitter_fini(&splitter);
    }
}

static void brackets_in_strings_do_not_count(void **state UNUSED)
{
    expect(SPLIT_RUN, "{\"a\":\"}\\\"{\"}\n{\"b\":[\"\\\\\"]}\n{\"c\":",
           "{\"a\":\"}\\\"{\"}|{\"b\":[\"\\\\\"]}|");
}

static void an_array_leaves_its_brackets(void **state UNUSED)
{
    expect(SPLIT_ARRAY, "[{\"a\":[{}]}, {}]", "{\"a\":[{}]}|{}|[]");
    expect(SPLIT_ARRAY, "[{},", "{}|[");
    expect(SPLIT_ARRAY, "{\"a\":{}}", "{\"a\":{}}");
}

static void other_fields_stay_in_the_envelope(void **state UNUSED)
{
    expect(SPLIT_ITEMS, "{\"m\":{\"n\":{\"o\":[{}]}},\"items\":[{\"a\":1},{}],\"z\":\"[\"}",
           "{\"a\":1}|{}|{\"m\":{\"n\":{\"o\":[{}]}},\"items\":[],\"z\":\"[\"}");
}

static void what_is_no_object_is_refused(void **state UNUSED)
{
    expect(SPLIT_RUN, "{}<html>", "{}|it holds something other than objects");
    expect(SPLIT_ARRAY, "[{},1]", "{}|it holds something other than objects");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(brackets_in_strings_do_not_count),
        cmocka_unit_test(an_array_leaves_its_brackets),
        cmocka_unit_test(other_fields_stay_in_the_envelope),
        cmocka_unit_test(what_is_no_object_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
