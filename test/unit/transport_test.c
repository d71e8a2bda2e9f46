/* More connections that are ready at once than one turn of the loop reads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/slices.h"
#include "net/transport.h"

#define CROWD 480
#define ENOUGH_READS 20

static struct talker {
    struct transport transport;
    int far_end;
    size_t reads;
} crowd[CROWD];
static size_t served;

static void on_opened(struct transport *transport UNUSED, const struct error *err)
{
    assert_null(err);
}

/* It leaves the byte where it is, and so is ready in every turn. */
static void on_readable(struct transport *transport)
{
    served += ++CONTAINER_OF(transport, struct talker, transport)->reads == ENOUGH_READS;
    if (served == CROWD)
        loop_stop();
}

static void the_rest_are_read_in_slices_and_none_starves(void **state UNUSED)
{
    static const struct transport_handler handler = { on_opened, on_readable, NULL };

    for (size_t i = 0; i < CROWD; i++) {
        int ends[2];

        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
        assert_int_equal(write(ends[1], "x", 1), 1);
        crowd[i].far_end = ends[1];
        transport_start(&crowd[i].transport, ends[0], NULL, &handler);
    }
    alarm(60);
    loop_run();
    assert_true(slices_run() > 0);

    for (size_t i = 0; i < CROWD; i++) {
        transport_close(&crowd[i].transport);
        close(crowd[i].far_end);
    }
    assert_int_equal(slices_work_count(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rest_are_read_in_slices_and_none_starves),
    };

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    loop_fini();
    return failures;
}
