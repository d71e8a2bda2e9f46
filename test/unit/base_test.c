#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/json.h"
#include "base/map.h"
#include "base/pb.h"
#include "base/text.h"
#include "catalog.pb-c.h"

#define LITERAL(text) bytes_of(text, sizeof(text) - 1)

static void only_real_utf8_is_valid(void **state UNUSED)
{
    assert_true(text_is_valid(LITERAL("zürich 支付 \xf0\x9f\x99\x82")));
    assert_false(text_is_valid(LITERAL("a\0b")));
    assert_false(text_is_valid(LITERAL("\xc0\x80")));         /* Overlong. */
    assert_false(text_is_valid(LITERAL("\xed\xa0\x80")));     /* A surrogate. */
    assert_false(text_is_valid(LITERAL("\xf4\x90\x80\x80"))); /* Past the last code point. */
    assert_false(text_is_valid(LITERAL("\xe6\x94")));
}

static void printable_text_cannot_steer_a_terminal(void **state UNUSED)
{
    char out[32];

    assert_string_equal(text_printable(out, sizeof(out), "a\x1b[2J\n\xc2\x9b\xffü"), "a?[2J???ü");
    assert_string_equal(text_printable(out, 4, "aüü"), "aü");
}

static void base64_takes_both_forms_and_nothing_else(void **state UNUSED)
{
    static const char *const good[] = { "YWI=", "YWI", " Y\nWI =\r\n" };
    static const char *const bad[] = { "Y", "YW*I", "YWI=YWI=" };
    struct buffer out = { 0 };

    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        out.len = 0;
        assert_true(base64_decode(good[i], &out));
        assert_true(bytes_equal(buffer_bytes(&out), LITERAL("ab")));
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(base64_decode(bad[i], &out));
    buffer_fini(&out);
}

static void durations_read_as_go_writes_them(void **state UNUSED)
{
    static const struct {
        const char *text;
        int64_t ms;
    } good[] = { { "1m30s", 90000 }, { "150.0s", 150000 }, { "1.5h", 90 * MINUTE }, { "0", 0 },
                 { "100ms", 100 },   { "1us", 1 },         { "2000000000", 2000 } };
    static const char *const bad[] = { "", "s", "-1s", "1d", "1s5", "1e3s", "9999999h", "1..s" };
    struct error err;
    int64_t ms;

    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        assert_true(duration_parse(good[i].text, &ms, &err));
        assert_int_equal(ms, good[i].ms);
        assert_true(duration_parse(duration_text(ms).text, &ms, &err));
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(duration_parse(bad[i], &ms, &err));
}

static void addresses_need_a_host_and_a_port(void **state UNUSED)
{
    static const char *const bad[] = {
        "host", ":80", "a:0", "a:65536", "::1:80", "[x]:1", "a b:1"
    };
    struct address address;
    struct error err;

    assert_true(address_parse("[::1]:8503", &address, &err));
    assert_true(host_is_loopback(address.host));
    assert_string_equal(address_text(address.host, address.port).text, "[::1]:8503");
    assert_false(host_is_loopback("127.0.0.1.example"));
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(address_parse(bad[i], &address, &err));
}

static void a_map_keeps_its_order_while_entries_go(void **state UNUSED)
{
    static char *const keys[] = { "c", "a", "d", "b" };
    struct map map = { 0 };
    struct buffer order = { 0 };
    char *value;

    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        assert_null(map_put(&map, keys[i], keys[i]));
    void **sorted = map_sorted(&map);
    assert_string_equal(sorted[0], "a");
    assert_string_equal(sorted[3], "d");
    MAP_FOREACH(&map, value)
        buffer_printf(&order, "%s", (char *)map_remove(&map, value));
    assert_string_equal(order.data, "cadb");
    assert_int_equal(map_count(&map), 0);
    buffer_fini(&order);
    free(sorted);
}

static void json_errors_quote_nothing(void **state UNUSED)
{
    struct error err;

    assert_null(json_parse(LITERAL("{\"Token\": hunter2}"), &err));
    assert_non_null(strstr(err.text, "line 1"));
    assert_null(strstr(err.text, "hunter"));
}

static void protobuf_text_is_checked_at_every_depth(void **state UNUSED)
{
    struct arena arena = { 0 };
    struct error err;

    assert_null(pb_unpack(&arena, &wire__entry__descriptor, LITERAL("\x0a\x04\x12\x02x\0"), &err));
    assert_non_null(strstr(err.text, "Node.name"));
    assert_null(pb_unpack(&arena, &wire__entry__descriptor, LITERAL("\x0a\x05\x12"), &err));
    arena_fini(&arena);
}

static void unknown_fields_are_dropped(void **state UNUSED)
{
    struct arena arena = { 0 };
    struct buffer again = { 0 };
    struct error err;
    const Wire__Entry *entry = pb_unpack(&arena, &wire__entry__descriptor,
                                         LITERAL("\x0a\x05\x12\x01x\x78\x01\x78\x02"), &err);

    assert_non_null(entry);
    pb_pack(&again, entry);
    assert_true(bytes_equal(buffer_bytes(&again), LITERAL("\x0a\x03\x12\x01x")));
    buffer_fini(&again);
    arena_fini(&arena);
}

static void a_message_field_may_not_repeat(void **state UNUSED)
{
    struct arena arena = { 0 };
    struct error err;

    assert_non_null(pb_unpack(&arena, &wire__entry__descriptor, LITERAL("\x1a\0\x1a\0"), &err));
    assert_null(pb_unpack(&arena, &wire__entry__descriptor, LITERAL("\x12\0\x12\0"), &err));
    assert_non_null(strstr(err.text, "Entry.service occurs twice"));
    arena_fini(&arena);
}

static void a_stored_message_takes_only_what_it_needs(void **state UNUSED)
{
    struct arena arena = { 0 };
    struct buffer tags = { 0 }, again = { 0 };
    struct error err;

    for (int i = 0; i < 100; i++)
        buffer_append(&tags, "\x22\x01x", 3);
    const Wire__Service *service =
        pb_unpack_stored(&arena, &wire__service__descriptor, buffer_bytes(&tags), &err);
    assert_non_null(service);
    assert_int_equal(arena.used, sizeof(*service) + 100 * (sizeof(char *) + 8));
    pb_pack(&again, service);
    assert_true(bytes_equal(buffer_bytes(&again), buffer_bytes(&tags)));
    buffer_fini(&again);
    buffer_fini(&tags);
    arena_fini(&arena);
}

static void empty_submessages_cannot_fill_memory(void **state UNUSED)
{
    struct arena arena = { 0 };
    struct buffer checks = { 0 };
    struct error err;

    while (checks.len < 4 * MIB)
        pb_put_prefix(&checks, 3, 0);
    assert_null(pb_unpack(&arena, &wire__entry__descriptor, buffer_bytes(&checks), &err));
    assert_int_equal(err.kind, ERR_LIMIT);
    assert_int_equal(arena.used, 0);
    buffer_fini(&checks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_real_utf8_is_valid),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(base64_takes_both_forms_and_nothing_else),
        cmocka_unit_test(durations_read_as_go_writes_them),
        cmocka_unit_test(addresses_need_a_host_and_a_port),
        cmocka_unit_test(a_map_keeps_its_order_while_entries_go),
        cmocka_unit_test(json_errors_quote_nothing),
        cmocka_unit_test(protobuf_text_is_checked_at_every_depth),
        cmocka_unit_test(unknown_fields_are_dropped),
        cmocka_unit_test(a_message_field_may_not_repeat),
        cmocka_unit_test(a_stored_message_takes_only_what_it_needs),
        cmocka_unit_test(empty_submessages_cannot_fill_memory),
    };

    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
