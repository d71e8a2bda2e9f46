/* h2/memory.c assumes how nghttp2 allocates and uses its frame buffer and header table. */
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

#define PAGE (4 * KIB)

static nghttp2_mem real;
static size_t large_allocations;

static void *count_malloc(size_t size, void *arg)
{
    large_allocations += size >= 16 * KIB;
    return real.malloc(size, arg);
}

static void *count_realloc(void *old, size_t size, void *arg)
{
    char *memory = real.realloc(old, size, arg);

    large_allocations += size >= 16 * KIB && (uintptr_t)memory / PAGE != (uintptr_t)arg / PAGE;
    return memory;
}

static void the_frame_buffer_begins_on_the_sessions_page(void **state UNUSED)
{
    nghttp2_mem counting = real = h2_memory_new();
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;

    counting.malloc = count_malloc;
    counting.realloc = count_realloc;
    nghttp2_session_callbacks_new(&callbacks);
    assert_int_equal(nghttp2_session_server_new3(&session, callbacks, NULL, NULL, &counting), 0);
    assert_int_equal((uintptr_t)session / PAGE, (uintptr_t)real.mem_user_data / PAGE);
    assert_int_equal(large_allocations, 0);
    nghttp2_session_del(session);
    nghttp2_session_callbacks_del(callbacks);
}

/* Those after the session's own. */
static size_t resident_pages(nghttp2_session *session)
{
    char *first = (char *)session - (uintptr_t)session % PAGE;
    unsigned char resident[5];
    size_t count = 0;

    assert_int_equal(mincore(first + PAGE, sizeof(resident) * PAGE, resident), 0);
    for (size_t i = 0; i < sizeof(resident); i++)
        count += resident[i] & 1;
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

static void buffer_and_table_take_no_memory_even_after_a_full_frame(void **state UNUSED)
{
    static const struct h2_protocol protocol = { .pull = pull_all, .ended = ignore };
    static uint8_t heard[32 * KIB];
    struct h2_connection connection = { 0 };
    struct h2_stream stream;
    struct fields headers = { 0 };
    int ends[2];

    if (sysconf(_SC_PAGESIZE) != PAGE)
        skip();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    h2_init(&connection, &protocol, "test");
    h2_attach(&connection, ends[0], NULL);
    h2_start(&connection, &(struct h2_settings){ 0 });

    h2_stream_init(&stream, &connection);
    fields_add_text(&headers, ":method", "POST");
    fields_add_text(&headers, "user-agent", "one that HPACK would remember");
    h2_stream_request(&stream, &headers);
    h2_stream_wake(&stream);
    sending_run(&connection);
    assert_true(read(ends[1], heard, sizeof(heard)) > (ssize_t)(16 * KIB));
    assert_int_equal(resident_pages(connection.session), 0);

    fields_fini(&headers);
    h2_stream_fini(&stream);
    h2_end_now(&connection, "the test is over");
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_frame_buffer_begins_on_the_sessions_page),
        cmocka_unit_test(buffer_and_table_take_no_memory_even_after_a_full_frame),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
