/* The parts of tunnels that need no peer. Nothing here connects anywhere. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <unistd.h>

#include "tunnel/proxy_header.h"
#include "tunnel/window.h"

#define LONG_TRIP_US 60000000 /* Every lap is fast. */

static const struct sockaddr *at(const char *host, uint16_t port)
{
    static struct sockaddr_in ipv4 = { .sin_family = AF_INET };
    static struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6 };

    ipv4.sin_port = ipv6.sin6_port = htons(port);
    if (inet_pton(AF_INET, host, &ipv4.sin_addr) == 1)
        return (struct sockaddr *)&ipv4;
    assert_int_equal(inet_pton(AF_INET6, host, &ipv6.sin6_addr), 1);
    return (struct sockaddr *)&ipv6;
}

static bool allows(const struct guard *guard, const char *host, uint16_t port)
{
    struct error err;

    return guard_allows(guard, at(host, port), &err);
}

static void link_local_addresses_are_refused_in_any_spelling(void **state UNUSED)
{
    static const char *const refused[] = { "169.254.0.1", "::ffff:169.254.7.7", "fe80::1",
                                           "febf::1", "fd00:ec2::1" };
    static const char *const allowed[] = { "169.253.0.1", "192.0.2.1", "fec0::1", "fd00::1",
                                           "::1" };

    for (size_t i = 0; i < ARRAY_LEN(refused); i++) {
        assert_false(allows(&(struct guard){ 0 }, refused[i], 80));
        assert_true(allows(&(struct guard){ 0 }, allowed[i], 80));
    }
}

/* Bound, and not listening. */
static int bound_to(const char *host, uint16_t *port)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(bind(fd, at(host, *port), sizeof(struct sockaddr_in)), 0);

    struct tcp_end end = tcp_end_local(fd);
    *port = (uint16_t)(end.port[0] << 8 | end.port[1]);
    return fd;
}

static void our_own_sockets_are_refused_until_released(void **state UNUSED)
{
    struct guard guard = { 0 };
    uint16_t port = 0, open_port = 0;
    int fds[3];

    fds[0] = bound_to("127.0.0.1", &port);
    fds[1] = bound_to("127.0.0.2", &port);
    fds[2] = bound_to("0.0.0.0", &open_port);
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        guard_add(&guard, fds[i], "a listener");
    assert_false(allows(&guard, "::ffff:127.0.0.1", port));
    assert_false(allows(&guard, "0.0.0.0", port));
    assert_true(allows(&guard, "127.0.0.3", port));
    assert_false(allows(&guard, "127.0.0.3", open_port));
    assert_true(allows(&guard, "192.0.2.77", open_port));
    guard_remove(&guard, fds[0]);
    assert_true(allows(&guard, "127.0.0.1", port));
    assert_false(allows(&guard, "127.0.0.2", port));
    guard_fini(&guard);
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        close(fds[i]);
}

static void a_proxy_header_is_ipv6_if_either_end_is(void **state UNUSED)
{
    static const char expected[] = "\r\n\r\n\0\r\nQUIT\n\x21\x21\x00\x29"
                                   "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc0\x00\x02\x01"
                                   "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01"
                                   "\x01\x02\x00\x50\xe0\x00\x02hq";
    struct tcp_end client = tcp_end_of(at("192.0.2.1", 258)), listener = tcp_end_of(at("::1", 80));
    struct buffer header = { 0 };

    proxy_header_write(&header, &client, &listener, "hq");
    assert_int_equal(header.len, sizeof(expected) - 1);
    assert_memory_equal(header.data, expected, header.len);
    buffer_fini(&header);
}

static struct flow_budget budget;
static struct budget_share shares[2];
static struct window windows[10000];

static int start_budget(void **state UNUSED)
{
    flow_budget_init(&budget, 256 * MIB);
    return 0;
}

static int end_budget(void **state UNUSED)
{
    for (size_t i = 0; i < ARRAY_LEN(windows); i++)
        window_fini(&windows[i]);
    flow_budget_fini(&budget);
    return budget.promised + budget.held + shares[0].promised + shares[1].promised != 0;
}

static struct window *open_window(size_t number, struct budget_share *share)
{
    window_init(&windows[number], &budget, share);

    uint32_t credit = window_open(&windows[number]);
    assert_int_equal(WINDOW_LEAST + credit, windows[number].size);
    return &windows[number];
}

/* What the sender may send must always be the window, less what it is owed. */
static void pass(struct window *window, size_t bytes, int64_t round_trip_us)
{
    size_t may_send = window->size - window->owed;

    for (size_t sent = 0; sent < bytes; sent += 8 * KIB) {
        may_send += window_pass(window, 8 * KIB, round_trip_us) - 8 * KIB;
        assert_int_equal(may_send, window->size - window->owed);
    }
}

static void a_window_grows_only_while_it_is_the_limit(void **state UNUSED)
{
    struct window *window = open_window(0, &shares[0]);

    for (size_t i = 0; i < 8; i++) {
        window->lap_start_us -= 2 * LONG_TRIP_US + 1;
        pass(window, WINDOW_USUAL / 2, LONG_TRIP_US);
    }
    assert_int_equal(window->size, WINDOW_USUAL);
    pass(window, 64 * MIB, LONG_TRIP_US);
    assert_int_equal(window->size, WINDOW_MOST);
    window_hold(window, WINDOW_MOST);
    pass(window, 32 * MIB, LONG_TRIP_US);
    assert_int_equal(window->size, WINDOW_USUAL);
}

static void all_the_flows_of_one_peer_can_stall_within_the_budget(void **state UNUSED)
{
    for (size_t i = 0; i < ARRAY_LEN(windows); i++) {
        struct window *window = open_window(i, &shares[0]);

        pass(window, 300 * KIB, LONG_TRIP_US); /* Into the kernel's buffers. */
        window_hold(window, window->size);
    }
    assert_null(flow_budget_overdrawn_by(&budget));
}

static void a_greedy_peer_leaves_room_for_another(void **state UNUSED)
{
    for (size_t i = 0; i < 100; i++)
        pass(open_window(i, &shares[0]), 32 * MIB, LONG_TRIP_US);
    assert_in_range(shares[0].promised, 0, budget.limit * 2 / 3);
    pass(open_window(100, &shares[1]), 32 * MIB, LONG_TRIP_US);
    assert_in_range(windows[100].size, 8 * MIB, WINDOW_MOST);
}

static void idle_flows_cost_nothing_unless_they_all_stall(void **state UNUSED)
{
    for (size_t i = 0; i < 2000; i++) {
        assert_int_equal(open_window(i, &shares[i < 100])->size, WINDOW_USUAL);
        flow_budget_sweep(&budget);
    }
    for (size_t i = 0; i < 2000; i++)
        window_hold(&windows[i], i == 500 || i == 50 ? WINDOW_USUAL : WINDOW_USUAL - 1);
    assert_ptr_equal(flow_budget_overdrawn_by(&budget), &windows[500]);
}

#define BUDGETED(test) cmocka_unit_test_setup_teardown(test, start_budget, end_budget)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(link_local_addresses_are_refused_in_any_spelling),
        cmocka_unit_test(our_own_sockets_are_refused_until_released),
        cmocka_unit_test(a_proxy_header_is_ipv6_if_either_end_is),
        BUDGETED(a_window_grows_only_while_it_is_the_limit),
        BUDGETED(all_the_flows_of_one_peer_can_stall_within_the_budget),
        BUDGETED(a_greedy_peer_leaves_room_for_another),
        BUDGETED(idle_flows_cost_nothing_unless_they_all_stall),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
