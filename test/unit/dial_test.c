/* What the other side sees of a dial. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "net/dial.h"

/* The guard runs just before connect(), so the loop stops before it learns the outcome. */
static bool allow_and_stop(void *arg UNUSED, const struct sockaddr *target UNUSED,
                           struct error *err UNUSED)
{
    event_base_loopbreak(loop_base());
    return true;
}

static void on_done(void *arg UNUSED, const struct dial_result *result UNUSED)
{
    fail_msg("the dial ended before it was cancelled");
}

static void a_dial_that_is_given_up_arrives_as_a_reset(void **state UNUSED)
{
    struct sockaddr_in local = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    struct sockaddr *address = (struct sockaddr *)&local;
    int listening = socket(AF_INET, SOCK_STREAM, 0);
    char byte;

    assert_int_equal(bind(listening, address, sizeof(local)), 0);
    assert_int_equal(getsockname(listening, address, &(socklen_t){ sizeof(local) }), 0);
    assert_int_equal(listen(listening, 1), 0);

    struct dial *dial =
        dial_start_guarded(address_of_socket(address).text, MINUTE, allow_and_stop, on_done, NULL);
    event_base_dispatch(loop_base());
    int accepted = accept(listening, NULL, NULL);
    assert_true(accepted >= 0);
    dial_cancel(dial);

    assert_int_equal(read(accepted, &byte, 1), -1);
    assert_int_equal(errno, ECONNRESET);
    close(accepted);
    close(listening);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dial_that_is_given_up_arrives_as_a_reset),
    };

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    loop_fini();
    return failures;
}
