#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/flags.h"

static const struct flag flags[] = {
    { "name", "NAME", .required = true },
    { "data-dir", "DIR", .fallback = "here" },
    { "force", .kind = FLAG_SWITCH },
    { "wait", "all|connected", .kind = FLAG_OPTIONAL },
    { "ttl", "DURATION", .kind = FLAG_DURATION, .fallback = "1m" },
    { "size", "BYTES", .kind = FLAG_NUMBER },
    { "peers", "A,B", .kind = FLAG_LIST },
    { "tag", "TAG", .kind = FLAG_REPEATED },
    { 0 },
};
static const struct command command = {
    .name = "try", .max_operands = 3, .flags = { flags }, .from_environment = true
};
static struct invocation cli;
static struct error err;

static int forget(void **state UNUSED)
{
    invocation_fini(&cli);
    cli = (struct invocation){ .command = &command };
    return 0;
}

#define PARSE(...) (forget(NULL), flags_parse(&cli, (char *[]){ __VA_ARGS__, NULL }, &err))
#define ASSERT_REFUSED(reason, ...)                                                                \
    do {                                                                                           \
        assert_false(PARSE(__VA_ARGS__));                                                          \
        assert_non_null(strstr(err.text, reason));                                                 \
    } while (0)

static void one_dash_or_two_and_equals_or_space(void **state UNUSED)
{
    assert_true(PARSE("-name", "a=b", "--data-dir=c=d", "-ttl=1h", "--size", "2MiB"));
    assert_string_equal(flag_text(&cli, "name"), "a=b");
    assert_string_equal(flag_text(&cli, "data-dir"), "c=d");
    assert_int_equal(flag_duration(&cli, "ttl"), 3600000);
    assert_int_equal(flag_number(&cli, "size"), 2 * MIB);
}

static void a_switch_takes_no_word(void **state UNUSED)
{
    assert_true(PARSE("--name=a", "--force", "false", "--wait", "all"));
    assert_true(flag_is_on(&cli, "force"));
    assert_string_equal(flag_text(&cli, "wait"), "");
    assert_int_equal(cli.operand_count, 2);
    assert_true(PARSE("--name=a", "--force=false"));
    assert_true(flag_is_given(&cli, "force") && !flag_is_on(&cli, "force"));
}

static void only_lists_split_at_commas(void **state UNUSED)
{
    size_t count;

    assert_true(PARSE("--name=a", "--peers", "a, b,", "--peers=c", "--tag", "x,y", "--tag=z"));
    assert_string_equal(flag_list(&cli, "peers", &count)[1], "b");
    assert_int_equal(count, 3);
    assert_string_equal(flag_list(&cli, "tag", &count)[0], "x,y");
    assert_int_equal(count, 2);
}

static void two_dashes_end_the_flags(void **state UNUSED)
{
    assert_true(PARSE("-", "--name=a", "--", "--force", "--"));
    assert_false(flag_is_on(&cli, "force"));
    assert_string_equal(cli.operands[1], "--force");
    assert_string_equal(cli.operands[2], "--");
    assert_null(cli.operands[3]);
}

static void a_flag_beats_its_variable_and_that_its_fallback(void **state UNUSED)
{
    assert_true(PARSE("--name=a"));
    assert_string_equal(flag_text(&cli, "data-dir"), "here");
    assert_int_equal(flag_duration(&cli, "ttl"), 60000);
    setenv("PEERSTREAM_DATA_DIR", "there", 1);
    assert_true(PARSE("--name=a"));
    assert_string_equal(flag_text(&cli, "data-dir"), "there");
    assert_true(PARSE("--name=a", "--data-dir=yonder"));
    assert_string_equal(flag_text(&cli, "data-dir"), "yonder");
    unsetenv("PEERSTREAM_DATA_DIR");
}

static void mistakes_are_named(void **state UNUSED)
{
    ASSERT_REFUSED("--name NAME is required", "--force");
    ASSERT_REFUSED("--name needs a value", "--name", "--force");
    ASSERT_REFUSED("unknown flag --nmae", "--nmae=secret");
    assert_null(strstr(err.text, "secret"));
    ASSERT_REFUSED("needs a unit, as in 30s", "--name=a", "--ttl=30");
    ASSERT_REFUSED("not a whole number", "--name=a", "--size=99999999999GiB");
    ASSERT_REFUSED("neither true nor false", "--name=a", "--force=maybe");
    ASSERT_REFUSED("not one of all|connected", "--name=a", "--wait=al");
    ASSERT_REFUSED("not UTF-8", "--name=\xff");
    ASSERT_REFUSED("unexpected argument \"4\"", "--name=a", "1", "2", "3", "4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_dash_or_two_and_equals_or_space),
        cmocka_unit_test(a_switch_takes_no_word),
        cmocka_unit_test(only_lists_split_at_commas),
        cmocka_unit_test(two_dashes_end_the_flags),
        cmocka_unit_test(a_flag_beats_its_variable_and_that_its_fallback),
        cmocka_unit_test(mistakes_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, forget);
}
