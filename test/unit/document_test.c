#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/whole_document.h"

/* `json` has ' for ", to spare the escapes. */
static void assert_reads_as(const char *text, const char *json)
{
    char *expected = xstrdup(json);
    struct error err = { 0 };
    struct document *document = document_parse("f", bytes_of_string(text), &err);

    for (char *quote = expected; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    assert_string_equal(err.text, "");
    char *actual = json_dumps(document->root, JSON_COMPACT);
    assert_string_equal(actual, expected);
    free(actual);
    free(expected);
    document_free(document);
}

static void assert_refused(const char *text, const char *beginning)
{
    struct error err;

    assert_null(document_parse("f", bytes_of_string(text), &err));
    err.text[strlen(beginning)] = '\0';
    assert_string_equal(err.text, beginning);
}

static void scalars_lists_and_objects(void **state UNUSED)
{
    assert_reads_as("", "{}");
    assert_reads_as("a = 1 b = -2.5 c = true d = null \"e f\" = \"x\" g = 0x1f",
                    "{'a':1,'b':-2.5,'c':true,'d':null,'e f':'x','g':31}");
    assert_reads_as("a = [1, [2], {b = 3}]", "{'a':[1,[2],{'b':3}]}");
    assert_reads_as("meta { a = 1 } other = { a = 1 }", "{'meta':{'a':1},'other':{'a':1}}");
}

static void commas_may_trail_or_be_missing(void **state UNUSED)
{
    assert_reads_as("a = [\"x\"\n\"y\",], b = [{c = 1,}\n{c = 2}]",
                    "{'a':['x','y'],'b':[{'c':1},{'c':2}]}");
}

static void comments_are_skipped_outside_text(void **state UNUSED)
{
    assert_reads_as("# one\na = 1 // two\n/* three\n * four */ b = \"http://x/#/*\" # end",
                    "{'a':1,'b':'http://x/#/*'}");
}

static void repeated_blocks_become_a_list(void **state UNUSED)
{
    assert_reads_as("s { a = 1 } s { a = 2 } s = [{ a = 3 }]", "{'s':[{'a':1},{'a':2},{'a':3}]}");
    assert_reads_as("{\"s\": {\"a\": 1}, \"s\": {\"a\": 2}}", "{'s':[{'a':1},{'a':2}]}");
}

static void a_label_names_a_top_block_and_nests_any_other(void **state UNUSED)
{
    assert_reads_as("task \"lb\" { a = 1 }", "{'task':{'a':1,'name':'lb'}}");
    assert_reads_as("s { t \"wan\" { a = 1 } }", "{'s':{'t':{'wan':{'a':1}}}}");
}

static void escapes_are_resolved(void **state UNUSED)
{
    assert_reads_as("a = \"\\u00e9\\U0001F600\\ud83d\\ude00\\x41\\102\\/\\t\"",
                    "{'a':'é😀😀AB/\\t'}");
    assert_reads_as("a = \"${f(\"x\")}\"", "{'a':'${f(\\'x\\')}'}");
    assert_reads_as("{\"a\": \"${\", \"b\": \"}\"}", "{'a':'${','b':'}'}");
}

static void heredocs_keep_their_lines(void **state UNUSED)
{
    assert_reads_as("a = <<EOF\n one\n\nEOFX \\n\nEOF\nb = 1",
                    "{'a':' one\\n\\nEOFX \\\\n\\n','b':1}");
    assert_reads_as("a = <<-EOF\n    one\n  two\n  EOF", "{'a':'  one\\ntwo\\n'}");
}

static void files_from_windows_read_the_same(void **state UNUSED)
{
    assert_reads_as("\xef\xbb\xbf"
                    "a = <<E\r\nx\r\nE\r\n# c\r\nb = 1\r\n",
                    "{'a':'x\\n','b':1}");
    assert_reads_as("\xef\xbb\xbf{\r\n\"a\": 1\r\n}\r\n", "{'a':1}");
}

static void errors_have_their_line(void **state UNUSED)
{
    assert_refused("a = 1\nb = \"open\nc = 2", "f:2: this text is never closed");
    assert_refused("a = 1\n/* open\n\n", "f:2: this comment is never closed");
    assert_refused("\ns {\n a = 1\n", "f:2: this '{' is never closed");
    assert_refused("a = [1,\n2", "f:2: the file ends where a value should be");
    assert_refused("a = 1\n}", "f:2: expected a key, not '}'");
    assert_refused("a\nb = 1", "f:1: expected '=' or '{'");
    assert_refused("\na = web", "f:2: this value is not a number");
    assert_refused("a = 010", "f:1: this value is not a number");
    assert_refused("a = 'x'", "f:1: unexpected '");
    assert_refused("a = \"\\q\"", "f:1: bad escape");
    assert_refused("a = \"\\u0000\"", "f:1: an escape in this text gives a NUL");
    assert_refused("a = \"\\ud83d\"", "f:1: an escape in this text gives a NUL or invalid");
    assert_refused("\n\na = <<E\nx\n", "f:3: this heredoc");
    assert_refused("a = 1\nb = 2\na = 3", "f:3: \"a\" is given twice");
    assert_refused("a = 1\nb = \"\xe9\"", "f:2: this is not UTF-8");
    assert_refused("{\"a\": 1}\n]", "f:2: expected the end of the file");
}

static struct document *parse_nested(const char *opener, const char *closer, int levels,
                                     struct error *err)
{
    struct buffer text = { 0 };

    for (int i = 0; i < 2 * levels; i++)
        buffer_printf(&text, "%s", i < levels ? opener : closer);
    struct document *document = document_parse("f", buffer_bytes(&text), err);
    buffer_fini(&text);
    return document;
}

static void nesting_is_limited(void **state UNUSED)
{
    static const char *const forms[][2] = { { "[", "]" }, { "a{", "}" }, { "label ", "" } };
    struct error err;
    struct document *deepest = parse_nested("[", "]", 64, &err);

    assert_non_null(deepest);
    document_free(deepest);
    assert_null(parse_nested("[", "]", 65, &err));
    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        assert_null(parse_nested(forms[i][0], forms[i][1], 100000, &err));
        assert_int_equal(err.kind, ERR_LIMIT);
    }
}

static void keys_remember_their_lines(void **state UNUSED)
{
    struct error err;
    struct document *document =
        document_parse("f", bytes_of_string("\ns {\n a = <<E\nx\nE\n my_key = true\n}"), &err);
    const json_t *block = json_object_get(document->root, "s");

    assert_int_equal(document_line(document, block, NULL), 2);
    assert_int_equal(document_line(document, block, "MyKey"), 6);
    assert_int_equal(document_line(document, block, "absent"), 2);
    assert_int_equal(document_line(document, json_null(), NULL), 0);
    document_free(document);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_lists_and_objects),
        cmocka_unit_test(commas_may_trail_or_be_missing),
        cmocka_unit_test(comments_are_skipped_outside_text),
        cmocka_unit_test(repeated_blocks_become_a_list),
        cmocka_unit_test(a_label_names_a_top_block_and_nests_any_other),
        cmocka_unit_test(escapes_are_resolved),
        cmocka_unit_test(heredocs_keep_their_lines),
        cmocka_unit_test(files_from_windows_read_the_same),
        cmocka_unit_test(errors_have_their_line),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(keys_remember_their_lines),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
