#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "base/address.h"
#include "grpc/server.h"
#include "grpc/unary.h"
#include "net/listen.h"
#include "rpc.pb-c.h"
#include "support/handshake.h"
#include "support/turning.h"

#define STREAM "/test.Service/Stream"
#define ECHO "/test.Service/Echo"
#define MAX_MESSAGE (8 * MIB)

/* One end of a call, and what it has been told. */
struct end {
    struct grpc_call *call;
    struct buffer story; /* Short messages as they are, long ones as their length. */
    size_t messages;
    bool pause_on_message, closed, drained;
    enum grpc_code code;
    bool from_peer;
    char reason[256], detail_url[32];
};

static struct test_root root;
static struct grpc_server *server;
static struct address_text listening;
static struct grpc_channel *channel;
static struct end caller, callee;
static struct {
    bool ready, failed;
    enum grpc_channel_step step;
    struct error err;
} link_news;

static void on_message(void *arg, struct bytes message)
{
    struct end *end = arg;

    end->messages++;
    if (message.len < 16)
        buffer_printf(&end->story, "%.*s ", (int)message.len, message.data);
    else
        buffer_printf(&end->story, "%zu ", message.len);
    if (end->pause_on_message)
        grpc_call_pause(end->call);
}

static void on_headers(void *arg)
{
    buffer_printf(&((struct end *)arg)->story, "headers ");
}

static void on_half_closed(void *arg)
{
    buffer_printf(&((struct end *)arg)->story, "end ");
}

static void on_drained(void *arg)
{
    ((struct end *)arg)->drained = true;
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct end *end = arg;

    assert_false(end->closed);
    end->closed = true;
    end->code = status->code;
    end->from_peer = status->from_peer;
    snprintf(end->reason, sizeof(end->reason), "%s", status->message);
    snprintf(end->detail_url, sizeof(end->detail_url), "%s",
             status->detail_url ? status->detail_url : "");
}

static const struct grpc_handler recorder = { on_headers, on_message, on_half_closed, on_drained,
                                              on_closed };

static bool told(const struct end *end, const char *story)
{
    return bytes_equal(buffer_bytes(&end->story), bytes_of_string(story));
}

static void begin_stream(void *arg UNUSED, struct grpc_call *call)
{
    callee.call = call;
    grpc_call_attach(call, &recorder, &callee);
}

static void echo(void *arg, struct bytes message)
{
    grpc_call_send(arg, message, NULL);
    grpc_call_finish(arg, &(struct grpc_status){ .code = GRPC_OK });
}

static void ignore_closed(void *arg UNUSED, const struct grpc_status *status UNUSED)
{
}

static void begin_echo(void *arg UNUSED, struct grpc_call *call)
{
    static const struct grpc_handler handler = { .message = echo, .closed = ignore_closed };

    grpc_call_attach(call, &handler, call);
}

static void on_ready(void *arg UNUSED)
{
    link_news.ready = true;
}

static void on_failed(void *arg UNUSED, enum grpc_channel_step step, const struct error *err)
{
    link_news.failed = true;
    link_news.step = step;
    link_news.err = *err;
}

static struct address_text unused_address(void)
{
    struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t len = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(bind(fd, (struct sockaddr *)&address, len), 0);
    getsockname(fd, (struct sockaddr *)&address, &len);
    close(fd);
    return address_of_socket((struct sockaddr *)&address);
}

static void listen_with(struct tls_identity *identity)
{
    struct error err;

    grpc_server_free(server);
    listening = unused_address();
    server = grpc_server_new(listening.text, identity, &err);
    assert_non_null(server);
    grpc_server_add(server, STREAM, begin_stream, NULL);
    grpc_server_add(server, ECHO, begin_echo, NULL);
}

static struct grpc_channel *open_channel(const char *address, struct tls_identity *identity)
{
    static const struct grpc_channel_handler handler = { on_ready, on_failed };
    const struct grpc_channel_options options = { .address = address,
                                                  .identity = identity,
                                                  .roots = root.roots,
                                                  .server_name = TEST_SERVER_NAME,
                                                  .connect_timeout_ms = MINUTE,
                                                  .max_message = MAX_MESSAGE };

    return grpc_channel_open(&options, &handler, NULL);
}

static void dial(const char *address, struct tls_identity *identity)
{
    grpc_channel_close(channel);
    memset(&link_news, 0, sizeof(link_news));
    channel = open_channel(address, identity);
}

static int set_up(void **state UNUSED)
{
    test_root_init(&root);
    listen_with(root.identity);
    dial(listening.text, root.identity);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    grpc_channel_close(channel);
    grpc_channels_flush();
    grpc_server_free(server);
    test_root_fini(&root);
    loop_fini();
    buffer_fini(&caller.story);
    buffer_fini(&callee.story);
    caller = callee = (struct end){ 0 };
    server = NULL;
    channel = NULL;
    return 0;
}

static void call(const char *path, const struct grpc_metadata *metadata, int64_t timeout_ms)
{
    caller.call = grpc_channel_call(channel, path, metadata, timeout_ms, &recorder, &caller);
}

static void open_trusted_stream(void)
{
    call(STREAM, NULL, 0);
    TURN_UNTIL(callee.call != NULL);
    grpc_call_trust(callee.call, MAX_MESSAGE);
}

static void say(struct end *end, const char *text)
{
    grpc_call_send(end->call, bytes_of_string(text), NULL);
}

static void send_zeros(struct end *end, size_t len)
{
    struct blob *blob = blob_new(len);

    memset(blob->data, 0, len);
    grpc_call_send(end->call, bytes_of(NULL, 0), blob);
    blob_unref(blob);
}

static void assert_ends_with(const struct end *end, enum grpc_code code)
{
    TURN_UNTIL(end->closed);
    assert_string_equal(grpc_code_name(end->code), grpc_code_name(code));
}

static void a_stream_carries_metadata_messages_and_a_status(void **state UNUSED)
{
    call(STREAM, (struct grpc_metadata[]){ { "asked", "1" }, { 0 } }, 0);
    say(&caller, "a");
    say(&caller, "b");
    grpc_call_close_send(caller.call);
    TURN_UNTIL(callee.call != NULL);
    assert_true(link_news.ready);
    assert_string_equal(grpc_call_metadata(callee.call, "asked"), "1");
    assert_true(grpc_call_is_mutual(callee.call) && grpc_call_is_mutual(caller.call));
    grpc_call_trust(callee.call, MAX_MESSAGE);
    TURN_UNTIL(told(&callee, "a b end "));

    grpc_call_send_headers(callee.call, (struct grpc_metadata[]){ { "answered", "2" }, { 0 } });
    say(&callee, "c");
    grpc_call_send_first(callee.call, bytes_of_string("urgent"));
    TURN_UNTIL(told(&caller, "headers urgent c "));
    assert_string_equal(grpc_call_metadata(caller.call, "answered"), "2");

    say(&callee, "last");
    grpc_call_finish(callee.call, &(struct grpc_status){
                                      .code = GRPC_ABORTED, .message = "why", .detail_url = "u" });
    assert_ends_with(&caller, GRPC_ABORTED);
    assert_true(told(&caller, "headers urgent c last ") && caller.from_peer && !callee.closed);
    assert_string_equal(caller.reason, "why");
    assert_string_equal(caller.detail_url, "u");
}

static void a_link_is_mutual_only_if_the_server_asks(void **state UNUSED)
{
    grpc_server_ask_no_certificates(server);
    open_trusted_stream();
    assert_null(grpc_call_peer_chain(callee.call));
    assert_false(grpc_call_is_mutual(callee.call) || grpc_call_is_mutual(caller.call));
}

static void an_early_error_comes_without_headers(void **state UNUSED)
{
    call("/test.Service/Missing", NULL, 0);
    assert_ends_with(&caller, GRPC_UNIMPLEMENTED);
    assert_true(told(&caller, ""));
}

static void a_strangers_later_messages_wait_until_it_is_trusted(void **state UNUSED)
{
    callee.pause_on_message = true;
    call(STREAM, NULL, 0);
    say(&caller, "first");
    send_zeros(&caller, 5 * MIB);
    TURN_UNTIL(told(&callee, "first "));
    callee.pause_on_message = false;
    grpc_call_resume(callee.call);
    turn_awhile();
    assert_true(told(&callee, "first "));
    assert_true(grpc_call_backlog(caller.call) > 5 * MIB - 64 * KIB);
    assert_int_equal(grpc_call_copied_backlog(caller.call), 0);

    grpc_call_trust(callee.call, MAX_MESSAGE);
    TURN_UNTIL(told(&callee, "first 5242880 "));
}

static void a_strangers_first_message_must_be_small(void **state UNUSED)
{
    call(STREAM, NULL, 0);
    send_zeros(&caller, 4 * KIB + 1);
    assert_ends_with(&caller, GRPC_RESOURCE_EXHAUSTED);
    assert_ends_with(&callee, GRPC_RESOURCE_EXHAUSTED);
    assert_non_null(strstr(caller.reason, "4096"));
}

static void a_client_refuses_a_message_over_its_limit(void **state UNUSED)
{
    open_trusted_stream();
    send_zeros(&callee, MAX_MESSAGE);
    send_zeros(&callee, MAX_MESSAGE + 1);
    assert_ends_with(&caller, GRPC_RESOURCE_EXHAUSTED);
    assert_true(told(&caller, "headers 8388608 "));
    assert_ends_with(&callee, GRPC_CANCELLED);
}

static unsigned replies;

static void count_reply(void *arg UNUSED, const struct grpc_status *status, const void *reply)
{
    assert_int_equal(status->code, GRPC_OK);
    assert_string_equal(((const Rpc__Any *)reply)->type_url, "ping");
    replies++;
}

static void start_echo(struct grpc_channel *on)
{
    Rpc__Any message = RPC__ANY__INIT;
    const struct grpc_unary_request request = { .path = ECHO,
                                                .message = &message,
                                                .reply_type = &rpc__any__descriptor };

    message.type_url = "ping";
    grpc_unary_start(on, &request, count_reply, NULL);
}

static void a_paused_call_holds_its_sender_back_and_no_other_call(void **state UNUSED)
{
    open_trusted_stream();
    grpc_call_pause(callee.call);
    for (int i = 0; i < 20; i++)
        send_zeros(&caller, MIB);
    TURN_UNTIL(grpc_call_backlog(caller.call) < 19 * MIB);
    replies = 0;
    start_echo(channel);
    say(&callee, "back");
    TURN_UNTIL(replies == 1 && told(&caller, "headers back "));
    turn_awhile();
    assert_true(grpc_call_backlog(caller.call) > 17 * MIB && !caller.drained);
    assert_int_equal(callee.messages, 0);

    grpc_call_resume(callee.call);
    TURN_UNTIL(callee.messages == 20 && caller.drained);
}

static void trailers_wait_behind_the_messages_of_a_paused_call(void **state UNUSED)
{
    open_trusted_stream();
    caller.pause_on_message = true;
    say(&callee, "a");
    say(&callee, "b");
    grpc_call_finish(callee.call, &(struct grpc_status){ .code = GRPC_OK });
    TURN_UNTIL(caller.messages == 1);
    listen_with(NULL);
    TURN_UNTIL(link_news.failed);
    assert_false(caller.closed);

    caller.pause_on_message = false;
    grpc_call_resume(caller.call);
    assert_ends_with(&caller, GRPC_OK);
    assert_true(told(&caller, "headers a b "));
}

static void a_deadline_ends_both_sides(void **state UNUSED)
{
    TURN_UNTIL(link_news.ready);
    call(STREAM, NULL, 500);
    assert_ends_with(&caller, GRPC_DEADLINE_EXCEEDED);
    TURN_UNTIL(callee.closed);
}

static void finishing_delivers_what_was_queued_after_the_channel_is_closed(void **state UNUSED)
{
    open_trusted_stream();
    say(&caller, "goodbye");
    grpc_call_finish(caller.call, NULL);
    grpc_channel_close(channel);
    channel = NULL;
    TURN_UNTIL(told(&callee, "goodbye end "));
    assert_ends_with(&callee, GRPC_CANCELLED); /* It never answered, and the grace ran out. */
    assert_false(caller.closed);
}

static void a_call_cancelled_before_it_left_is_never_seen(void **state UNUSED)
{
    call(STREAM, NULL, 0);
    say(&caller, "never");
    grpc_call_cancel(caller.call);
    replies = 0;
    start_echo(channel);
    TURN_UNTIL(replies == 1);
    assert_null(callee.call);
    assert_false(caller.closed);
}

static void stopping_the_server_tells_both_sides(void **state UNUSED)
{
    open_trusted_stream();
    say(&callee, "last");
    grpc_server_free(server);
    server = NULL;
    assert_true(callee.closed);
    assert_ends_with(&caller, GRPC_UNAVAILABLE);
    assert_true(told(&caller, "headers last ") && caller.from_peer);
    TURN_UNTIL(link_news.failed);
    assert_int_equal(link_news.step, GRPC_STEP_OPEN);

    caller.closed = false;
    call(STREAM, NULL, 0);
    assert_false(caller.closed);
    assert_ends_with(&caller, GRPC_UNAVAILABLE);
}

static void calls_beyond_the_stream_limit_wait_their_turn(void **state UNUSED)
{
    replies = 0;
    for (int i = 0; i < 100; i++)
        start_echo(channel);
    TURN_UNTIL(replies == 100);
}

static void plaintext_works_by_name(void **state UNUSED)
{
    char address[32];

    listen_with(NULL);
    snprintf(address, sizeof(address), "localhost%s", strchr(listening.text, ':'));
    dial(address, NULL);
    replies = 0;
    start_echo(channel);
    TURN_UNTIL(replies == 1);
}

static void assert_fails_at(enum grpc_channel_step step, const char *words)
{
    TURN_UNTIL(link_news.failed);
    assert_int_equal(link_news.step, step);
    if (strstr(link_news.err.text, words) == NULL)
        fail_msg("the error was: %s", link_news.err.text);
}

static void each_failure_to_connect_names_its_step(void **state UNUSED)
{
    dial(listening.text, NULL);
    assert_fails_at(GRPC_STEP_OPEN, "may expect TLS");
    grpc_server_free(server);
    server = NULL;
    dial(listening.text, root.identity);
    assert_fails_at(GRPC_STEP_CONNECT, "refused");
    assert_true(grpc_channel_was_refused(channel));
    listen_with(NULL);
    dial(listening.text, root.identity);
    assert_fails_at(GRPC_STEP_TLS, "plaintext");
    dial("no port", NULL);
    assert_fails_at(GRPC_STEP_RESOLVE, "no port");
}

static void a_server_that_pushes_is_left(void **state UNUSED)
{
    static const char settings_and_promise[] = "\0\0\0\4\0\0\0\0\0"
                                               "\0\0\4\5\4\0\0\0\1\0\0\0\2";
    struct address_text address = unused_address();
    struct error err;
    int listener = address_listen(address.text, SOCK_STREAM, &err), fd = -1;

    dial(address.text, NULL);
    call(STREAM, NULL, 0);
    TURN_UNTIL(link_news.ready);
    TURN_UNTIL(fd >= 0 || (fd = accept(listener, NULL, NULL)) >= 0);
    assert_true(write(fd, settings_and_promise, sizeof(settings_and_promise) - 1) > 0);
    assert_fails_at(GRPC_STEP_OPEN, "server push");
    assert_ends_with(&caller, GRPC_UNAVAILABLE);
    close(fd);
    close(listener);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stream_carries_metadata_messages_and_a_status),
        TEST(a_link_is_mutual_only_if_the_server_asks),
        TEST(an_early_error_comes_without_headers),
        TEST(a_strangers_later_messages_wait_until_it_is_trusted),
        TEST(a_strangers_first_message_must_be_small),
        TEST(a_client_refuses_a_message_over_its_limit),
        TEST(a_paused_call_holds_its_sender_back_and_no_other_call),
        TEST(trailers_wait_behind_the_messages_of_a_paused_call),
        TEST(a_deadline_ends_both_sides),
        TEST(finishing_delivers_what_was_queued_after_the_channel_is_closed),
        TEST(a_call_cancelled_before_it_left_is_never_seen),
        TEST(stopping_the_server_tells_both_sides),
        TEST(calls_beyond_the_stream_limit_wait_their_turn),
        TEST(plaintext_works_by_name),
        TEST(each_failure_to_connect_names_its_step),
        TEST(a_server_that_pushes_is_left),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
