/* h2/memory.c assumes how nghttp2 allocates and uses its frame buffer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/mman.h>
#include <unistd.h>

#include <sys/socket.h>

#include "h2/internal.h"
#include "h2/memory.h"

static nghttp2_mem real;
static struct bytes frame_buffer;

static void *allocate_small(size_t size, void *arg)
{
    assert_in_range(size, 0, 16 * KIB - 1);
    return real.malloc(size, arg);
}

/* The block is likely to be one that has just been written to, as after a handshake. */
static void *reallocate_dirty(void *old, size_t size, void *arg)
{
    if (size < 16 * KIB)
        return real.realloc(old, size, arg);
    assert_null(old);
    assert_null(frame_buffer.data);

    void *volatile used = xmalloc(size);
    memset(used, 1, size);
    free(used);

    void *block = real.realloc(old, size, arg);
    frame_buffer = bytes_of(block, size);
    return block;
}

static size_t resident_pages(struct bytes block)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), count = 0;
    const uint8_t *headers_end = block.data + 512;
    unsigned char resident;

    for (const uint8_t *at = headers_end + -(uintptr_t)headers_end % page;
         at + page <= block.data + block.len; at += page) {
        assert_int_equal(mincore((void *)at, page, &resident), 0);
        count += resident & 1;
    }
    return count;
}

static size_t pull_all(struct h2_stream *stream UNUSED, uint8_t *out, size_t room,
                       enum h2_next *next)
{
    memset(out, 'x', room);
    *next = H2_END;
    return room;
}

static void ignore(struct h2_connection *connection UNUSED)
{
}

static void the_frame_buffer_takes_no_memory_even_after_a_full_frame(void **state UNUSED)
{
    static const struct h2_protocol protocol = { .pull = pull_all, .ended = ignore };
    static uint8_t heard[32 * KIB];
    struct h2_connection connection = { 0 };
    struct h2_stream stream;
    struct fields headers = { 0 };
    int ends[2];

    real = h2_memory;
    h2_memory.malloc = allocate_small;
    h2_memory.realloc = reallocate_dirty;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    h2_init(&connection, &protocol, "test");
    h2_attach(&connection, ends[0], NULL);
    h2_start(&connection, &(struct h2_settings){ 0 });
    assert_non_null(frame_buffer.data);

    h2_stream_init(&stream, &connection);
    fields_add_text(&headers, ":method", "POST");
    h2_stream_request(&stream, &headers);
    h2_stream_wake(&stream);
    sending_run(&connection);
    assert_true(read(ends[1], heard, sizeof(heard)) > (ssize_t)(16 * KIB));
    assert_int_equal(resident_pages(frame_buffer), 0);

    fields_fini(&headers);
    h2_stream_fini(&stream);
    h2_end_now(&connection, "the test is over");
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_frame_buffer_takes_no_memory_even_after_a_full_frame),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
