#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "grpc/framer.h"

#define LIMIT 1000

static const uint8_t three_messages[] = "\0\0\0\0\5hello"
                                        "\0\0\0\0\0"
                                        "\0\0\0\0\2hi";
#define THREE_MESSAGES_LEN (sizeof(three_messages) - 1)

static void feed(struct framer *framer, const uint8_t *data, size_t len, struct buffer *seen)
{
    struct bytes message;

    framer_add(framer, bytes_of(data, len));
    while (framer_next(framer, LIMIT, &message) == FRAME_MESSAGE)
        buffer_printf(seen, "[%.*s]", (int)message.len, message.data);
}

static void messages_survive_a_split_at_any_two_bytes(void **state UNUSED)
{
    for (size_t first = 0; first <= THREE_MESSAGES_LEN; first++) {
        for (size_t second = first; second <= THREE_MESSAGES_LEN; second++) {
            struct framer framer = { 0 };
            struct buffer seen = { 0 };

            feed(&framer, three_messages, first, &seen);
            feed(&framer, three_messages + first, second - first, &seen);
            feed(&framer, three_messages + second, THREE_MESSAGES_LEN - second, &seen);
            assert_string_equal(seen.data, "[hello][][hi]");
            assert_null(framer.held.data);
            buffer_fini(&seen);
        }
    }
}

static enum frame_result judge_prefix(const char *prefix, size_t *capacity)
{
    struct framer framer = { 0 };
    struct bytes message;

    framer_add(&framer, bytes_of(prefix, FRAME_PREFIX_SIZE));
    enum frame_result result = framer_next(&framer, 1 << 24, &message);
    *capacity = framer.held.capacity;
    framer_fini(&framer);
    return result;
}

static void a_prefix_is_judged_before_memory_is_taken(void **state UNUSED)
{
    size_t capacity;

    assert_int_equal(judge_prefix("\0\1\0\0\0", &capacity), FRAME_INCOMPLETE);
    assert_in_range(capacity, 1, KIB);
    assert_int_equal(judge_prefix("\0\1\0\0\1", &capacity), FRAME_TOO_LARGE);
    assert_int_equal(judge_prefix("\0\xff\xff\xff\xff", &capacity), FRAME_TOO_LARGE);
    assert_int_equal(judge_prefix("\1\0\0\0\0", &capacity), FRAME_COMPRESSED);
}

static void take(struct outbox *outbox, size_t len, struct buffer *out)
{
    for (; len > 0; len--) {
        buffer_append(out, outbox_peek(outbox).data, 1);
        outbox_advance(outbox, 1);
    }
}

static void tails_are_shared_and_counted_apart(void **state UNUSED)
{
    struct outbox outbox = { 0 };
    struct buffer out = { 0 };
    struct blob *tail = blob_new(3);

    memcpy(tail->data, (char[]){ 'l', 'l', 'o' }, 3);
    outbox_append(&outbox, bytes_of_string("he"), tail);
    outbox_append(&outbox, bytes_of(NULL, 0), NULL);
    outbox_append(&outbox, bytes_of_string("hi"), NULL);
    assert_int_equal(tail->references, 2);
    assert_int_equal(outbox.len, THREE_MESSAGES_LEN);
    assert_int_equal(outbox.tail_len, 3);

    take(&outbox, 8, &out);
    assert_int_equal(outbox.tail_len, 2);
    take(&outbox, outbox.len, &out);
    assert_memory_equal(out.data, three_messages, THREE_MESSAGES_LEN);
    assert_int_equal(tail->references, 1);
    assert_null(outbox.messages);
    blob_unref(tail);
    buffer_fini(&out);
}

static void an_urgent_message_passes_all_but_one_that_has_begun(void **state UNUSED)
{
    for (size_t sent = 0; sent < 6; sent++) {
        struct outbox outbox = { 0 };
        struct framer framer = { 0 };
        struct buffer out = { 0 }, seen = { 0 };

        outbox_append(&outbox, bytes_of_string("a"), NULL);
        outbox_append(&outbox, bytes_of_string("b"), NULL);
        take(&outbox, sent, &out);
        outbox_prepend(&outbox, bytes_of_string("!"));
        take(&outbox, outbox.len, &out);
        feed(&framer, out.data, out.len, &seen);
        assert_string_equal(seen.data, sent == 0 ? "[!][a][b]" : "[a][!][b]");
        buffer_fini(&out);
        buffer_fini(&seen);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_survive_a_split_at_any_two_bytes),
        cmocka_unit_test(a_prefix_is_judged_before_memory_is_taken),
        cmocka_unit_test(tails_are_shared_and_counted_apart),
        cmocka_unit_test(an_urgent_message_passes_all_but_one_that_has_begun),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
