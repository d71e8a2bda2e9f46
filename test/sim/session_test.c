/* The stream's state machine, on the simulated clock. Site s0 is real; the test plays its peer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "grpc/unary.h"
#include "peerstream/calls.h"
#include "peerstream/extension.h"
#include "peerstream/token.h"
#include "world/site.h"

#define FAR 1 /* The host that the test dials from. */
#define MOMENT 100

static struct site *const home = &sites[0];

static struct script {
    struct arena arena;
    struct token token;
    const char *secret;
    enum extension extension;
    struct grpc_call *call;
    Wire__Message **inbox; /* What was taken is NULL. */
    size_t received, heartbeats;
    enum grpc_code code;
} far;

static void on_message(void *arg UNUSED, struct bytes data)
{
    struct error err;
    Wire__Message *message = message_decode(&far.arena, DIALECT_RELEASED, data, &err);

    assert_non_null(message);
    far.heartbeats += message->body_case == WIRE__MESSAGE__BODY_HEARTBEAT;
    far.inbox = arena_grow(&far.arena, far.inbox, far.received, sizeof(Wire__Message *));
    far.inbox[far.received++] = message;
}

static void on_closed(void *arg UNUSED, const struct grpc_status *status)
{
    far.call = NULL;
    far.code = status->code;
}

static void on_exchanged(void *arg UNUSED, const struct grpc_status *status, const void *reply)
{
    assert_int_equal(status->code, GRPC_OK);
    far.secret = arena_strdup(&far.arena, ((const Wire__ExchangeReply *)reply)->stream_secret);
}

static struct grpc_channel *dial(void)
{
    const struct grpc_channel_options options = { host_address(home->host),
                                                  .identity = host_identity(FAR) };

    return grpc_channel_open(&options, NULL, NULL);
}

static void say(const Wire__Message *message)
{
    send_in_dialect(far.call, DIALECT_RELEASED, message);
}

static void request(enum resource_type type, const char *nonce, const char *complaint)
{
    Wire__Request body = WIRE__REQUEST__INIT;
    Rpc__Status error = RPC__STATUS__INIT;

    error.code = GRPC_INTERNAL;
    error.message = (char *)complaint;
    body.resource_url = (char *)resource_url(type);
    body.nonce = (char *)nonce;
    body.error = complaint ? &error : NULL;
    say(MESSAGE_OF(REQUEST, .request = &body));
    time_pass(MOMENT);
}

static void exchange(void)
{
    Wire__ExchangeRequest message = WIRE__EXCHANGE_REQUEST__INIT;
    struct grpc_channel *channel = dial();

    message.peer_id = far.token.peer_id;
    message.establishment_secret = far.token.secret;
    grpc_unary_start(
        channel,
        &(struct grpc_unary_request){ METHOD_EXCHANGE_SECRET, .message = &message,
                                      .reply_type = &wire__exchange_reply__descriptor },
        on_exchanged, NULL);
    grpc_channel_close(channel);
    time_pass(MOMENT);
}

static void open_stream(void)
{
    static const struct grpc_handler handler = { .message = on_message, .closed = on_closed };
    Wire__Open open = WIRE__OPEN__INIT;
    struct grpc_channel *channel = dial();

    far.call = grpc_channel_call(channel, METHOD_STREAM_RESOURCES,
                                 extension_metadata(far.extension), 0, &handler, NULL);
    grpc_channel_close(channel);
    open.peer_id = far.token.peer_id;
    open.stream_secret = (char *)far.secret;
    say(MESSAGE_OF(OPEN, .open = &open));
    time_pass(SECOND);
}

static int set_up(void **state UNUSED)
{
    struct error err;

    world_begin(1, 1, NULL);
    assert_true(site_register(home, "web", "node", "web-1", HEALTH_PASSING, 0));
    assert_true(site_export(home, "web:far"));

    char *token = site_token(home, "far", NULL);
    assert_true(token_decode(&far.arena, token, &far.token, &err));
    free(token);
    exchange();
    open_stream();
    return 0;
}

static int tear_down(void **state UNUSED)
{
    world_end();
    arena_fini(&far.arena);
    far = (struct script){ 0 };
    return 0;
}

/* The oldest Response for this resource that has not been taken, or NULL. */
static const Wire__Response *take(const char *id)
{
    for (size_t i = 0; i < far.received; i++) {
        const Wire__Message *message = far.inbox[i];

        if (message != NULL && message->body_case == WIRE__MESSAGE__BODY_RESPONSE &&
            bytes_equal(pb_bytes(message->response->resource_id), bytes_of_string(id))) {
            far.inbox[i] = NULL;
            return message->response;
        }
    }
    return NULL;
}

static const char *nonce_of(const Wire__Response *response)
{
    assert_non_null(response);
    return response ? response->nonce : "";
}

static size_t count_answers(void)
{
    size_t count = 0;

    for (size_t i = 0; i < far.received; i++)
        count += far.inbox[i] != NULL && far.inbox[i]->body_case == WIRE__MESSAGE__BODY_REQUEST &&
                 !is_empty(far.inbox[i]->request->nonce);
    return count;
}

static void push_service(const char *name, const char *nonce, size_t padding)
{
    Wire__Node node = WIRE__NODE__INIT;
    Wire__Service service = WIRE__SERVICE__INIT;
    Wire__Entry entry = WIRE__ENTRY__INIT;
    struct buffer packed = { 0 }, value = { 0 }, head = { 0 };

    node.name = service.id = "far-1";
    service.address = arena_printf(&far.arena, "%*s", (int)padding, "");
    entry.node = &node;
    entry.service = &service;
    pb_pack(&packed, &entry);
    pb_put_prefix(&value, 1, packed.len);
    buffer_append(&value, packed.data, packed.len);

    struct blob *tail =
        response_tail(RESOURCE_SERVICE, name, resource_url(RESOURCE_SERVICE), buffer_bytes(&value));
    response_head(&head, DIALECT_RELEASED, nonce, tail);
    grpc_call_send(far.call, buffer_bytes(&head), tail);
    blob_unref(tail);
    buffer_fini(&packed);
    buffer_fini(&value);
    buffer_fini(&head);
}

static void stay_alive(int64_t duration)
{
    for (int64_t end = clock_now() + duration; far.call != NULL && clock_now() < end;) {
        say(MESSAGE_OF(HEARTBEAT, .heartbeat = EMPTY_BODY));
        time_pass(MIN(5 * SECOND, end - clock_now()));
    }
}

static void nothing_is_sent_before_a_subscription(void **state UNUSED)
{
    stay_alive(MINUTE);
    assert_null(take("web"));
    assert_null(take("roots"));
    request(RESOURCE_SERVICE, "", NULL);
    assert_non_null(take("web"));
    assert_null(take("exported-service-list"));
    request(RESOURCE_SERVICE, "", NULL);
    assert_null(take("web"));
}

static void heartbeats_keep_their_interval(void **state UNUSED)
{
    stay_alive(10 * MINUTE);
    assert_int_equal(far.heartbeats, 40);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
}

static void a_silent_peer_is_dropped_at_the_timeout(void **state UNUSED)
{
    time_pass(43 * SECOND);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
    time_pass(2 * SECOND);
    assert_null(far.call);
    assert_int_equal(far.code, GRPC_UNAVAILABLE);
    assert_string_equal(site_state(home, "far"), "FAILING");
}

static void a_gateway_that_stood_still_reads_before_it_judges(void **state UNUSED)
{
    time_stand_still(2 * MINUTE);
    say(MESSAGE_OF(HEARTBEAT, .heartbeat = EMPTY_BODY));
    time_pass(10 * SECOND);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
}

static void setting_the_date_times_nothing_out(void **state UNUSED)
{
    time_shift_wall(HOUR);
    time_pass(30 * SECOND);
    assert_non_null(far.call);
}

static void changes_fold_while_a_response_is_unanswered(void **state UNUSED)
{
    request(RESOURCE_SERVICE, "", NULL);

    const char *first = nonce_of(take("web"));
    for (int i = 0; i < 50; i++)
        assert_true(site_register(home, "web", "node", "web-1", (enum health)(1 + i % 2), 0));
    request(RESOURCE_SERVICE, "ffffffff", NULL);
    request(RESOURCE_ROOTS, "", NULL);
    request(RESOURCE_ROOTS, first, NULL);
    assert_null(take("web"));

    request(RESOURCE_SERVICE, first, NULL);
    const char *second = nonce_of(take("web"));
    assert_string_not_equal(second, first);
    request(RESOURCE_SERVICE, first, "a repeated nonce counts for nothing");
    request(RESOURCE_SERVICE, second, NULL);
    stay_alive(MINUTE);
    assert_null(take("web"));
}

static void a_nack_is_retried_after_a_doubling_pause(void **state UNUSED)
{
    static const int64_t seconds[] = { 1, 2, 4, 8, 16, 32, 64, 64 };

    request(RESOURCE_ROOTS, "", NULL);
    for (size_t i = 0; i < ARRAY_LEN(seconds); i++) {
        request(RESOURCE_ROOTS, nonce_of(take("roots")), "disk full");
        stay_alive(seconds[i] * SECOND - 2 * MOMENT);
        assert_null(take("roots"));
        time_pass(2 * MOMENT);
    }
    assert_non_null(
        json_object_get(json_object_get(site_stream_status(home, "far"), "Rejected"), "roots"));
    request(RESOURCE_ROOTS, nonce_of(take("roots")), NULL);
    assert_int_equal(json_object_size(json_object_get(site_stream_status(home, "far"), "Rejected")),
                     0);
}

static void a_change_does_not_wait_out_the_nack_of_an_older_version(void **state UNUSED)
{
    request(RESOURCE_SERVICE, "", NULL);
    assert_true(site_register(home, "web", "node", "web-1", HEALTH_CRITICAL, 0));
    request(RESOURCE_SERVICE, nonce_of(take("web")), "no");
    assert_non_null(take("web"));
}

static void a_service_that_leaves_the_list_loses_its_retries(void **state UNUSED)
{
    request(RESOURCE_SERVICE, "", NULL);
    request(RESOURCE_SERVICE, nonce_of(take("web")), "no");
    assert_true(site_export(home, ""));
    stay_alive(MINUTE);
    assert_null(take("web"));
    assert_true(site_export(home, "web:far"));
    time_pass(MOMENT);
    assert_non_null(take("web"));
}

/* Returns its nonce. */
static const char *take_upsert(const char *id, bool is_empty)
{
    const Wire__Response *response = take(id);

    assert_true(response != NULL && response->resource != NULL &&
                (response->resource->value.len == 0) == is_empty);
    return nonce_of(response);
}

static void a_withdrawn_sidecar_is_sent_empty_until_that_is_acknowledged(void **state UNUSED)
{
    const char *name = "web-sidecar-proxy";

    assert_true(site_register(home, name, "node", "proxy", HEALTH_PASSING, 0));
    assert_true(site_export(home, "web:far web-sidecar-proxy:far"));
    request(RESOURCE_SERVICE, "", NULL);
    assert_true(site_export(home, "web:far"));
    time_pass(MOMENT);
    request(RESOURCE_SERVICE, take_upsert(name, false), NULL);
    request(RESOURCE_SERVICE, take_upsert(name, true), "disk full");
    stay_alive(2 * SECOND);
    request(RESOURCE_SERVICE, take_upsert(name, true), NULL);
    stay_alive(MINUTE);
    assert_null(take(name));
}

/* A Consul ignores letter case, so there the old spelling empties the new one. */
static void a_respelt_sidecar_is_sent_after_the_old_one_is_emptied(void **state UNUSED)
{
    const char *before = "Web-sidecar-proxy", *after = "web-sidecar-proxy";

    assert_true(site_register(home, before, "node", "proxy", HEALTH_PASSING, 0));
    assert_true(site_export(home, "*:far"));
    request(RESOURCE_SERVICE, "", NULL);
    request(RESOURCE_SERVICE, take_upsert(before, false), NULL);
    assert_true(site_register(home, after, "node", "proxy", HEALTH_PASSING, 0));
    time_pass(MOMENT);
    request(RESOURCE_SERVICE, take_upsert(after, false), NULL);
    request(RESOURCE_SERVICE, take_upsert(before, true), NULL);
    take_upsert(after, false);
}

/* In place of all that was exported before. */
static void export_names(int first, int count)
{
    struct buffer words = { 0 };

    for (int i = first; i < first + count; i++)
        buffer_printf(&words, "%sn%d:far", i > first ? " " : "", i);

    char *text = buffer_release(&words);
    assert_true(site_export(home, text));
    free(text);
    time_pass(MOMENT);
}

static void a_pile_of_unconfirmed_withdrawals_ends_the_stream(void **state UNUSED)
{
    far.extension = EXTENSION_BASIC;
    grpc_call_cancel(far.call);
    open_stream();
    export_names(0, 12000);
    export_names(12000, 0);
    export_names(12000, 9000);
    export_names(21000, 2000);
    assert_non_null(far.call);
    export_names(23000, 0);
    assert_null(far.call);
    assert_int_equal(far.code, GRPC_RESOURCE_EXHAUSTED);
}

static void a_peer_that_acknowledges_nothing_fails_and_is_dropped_later(void **state UNUSED)
{
    request(RESOURCE_SERVICE, "", NULL);
    stay_alive(40 * SECOND);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
    stay_alive(10 * SECOND);
    assert_string_equal(site_state(home, "far"), "FAILING");
    stay_alive(9 * MINUTE);
    assert_non_null(far.call);
    stay_alive(20 * SECOND);
    assert_null(far.call);
}

static void one_late_ack_makes_it_active_again(void **state UNUSED)
{
    request(RESOURCE_SERVICE, "", NULL);
    stay_alive(2 * MINUTE);
    request(RESOURCE_SERVICE, nonce_of(take("web")), NULL);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
}

static void the_ack_waits_for_the_disk(void **state UNUSED)
{
    memory_disk_set_delay(home->disk, 5 * SECOND);
    push_service("api", "1", 0);
    time_pass(4 * SECOND);
    assert_int_equal(count_answers() + site_imported(home, "far", "api"), 0);
    time_pass(2 * SECOND);
    assert_int_equal(count_answers(), 1);
    assert_int_equal(site_imported(home, "far", "api"), 1);
}

static void time_spent_waiting_for_our_disk_is_not_silence(void **state UNUSED)
{
    memory_disk_set_delay(home->disk, 3 * MINUTE);
    for (int i = 0; i < 12; i++)
        push_service(arena_printf(&far.arena, "big-%d", i), "1", MIB);
    time_pass(2 * MINUTE);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
    assert_true(grpc_call_backlog(far.call) > 4 * MIB);
    assert_int_equal(far.heartbeats, 8);

    memory_disk_set_delay(home->disk, 0);
    stay_alive(2 * MINUTE);
    assert_int_equal(count_answers(), 12);
}

static void a_pile_of_unread_acks_ends_the_stream(void **state UNUSED)
{
    const char *nonce = arena_printf(&far.arena, "%0100d", 0);

    grpc_call_pause(far.call);
    for (int i = 0; i < 30000; i++)
        push_service("", nonce, 0);
    time_pass(SECOND);
    assert_string_equal(site_state(home, "far"), "ACTIVE");
    for (int i = 0; i < 10000; i++)
        push_service("", nonce, 0);
    time_pass(SECOND);
    grpc_call_resume(far.call);
    time_pass(SECOND);
    assert_null(far.call);
    assert_int_equal(far.code, GRPC_RESOURCE_EXHAUSTED);
}

static void heartbeats_pass_a_backlog(void **state UNUSED)
{
    for (int i = 0; i < 100; i++) {
        const char *name = arena_printf(&far.arena, "big-%d", i);

        assert_true(site_register(home, name, "node", name, HEALTH_PASSING, 10 * KIB));
    }
    assert_true(site_export(home, "*:far"));
    wan_between(home->host, FAR)->window = 20; /* 2 KB a second. */
    request(RESOURCE_SERVICE, "", NULL);
    for (size_t beats = 1; beats <= 10; beats++) {
        stay_alive(beats == 1 ? 20 * SECOND : 15 * SECOND);
        assert_int_equal(far.heartbeats, beats);
    }
    assert_null(take("big-99"));
}

static void a_tombstone_lasts_thirty_days(void **state UNUSED)
{
    assert_true(site_delete(home, "far"));
    time_pass(29 * DAY);
    far.received = 0;
    open_stream();
    assert_int_equal(far.received, 1);
    assert_int_equal(far.inbox[0]->body_case, WIRE__MESSAGE__BODY_TERMINATED);
    assert_int_equal(far.code, GRPC_ABORTED);
    time_pass(2 * DAY);
    open_stream();
    assert_int_equal(far.code, GRPC_INVALID_ARGUMENT);
}

static void stepping_down_redirects_the_stream(void **state UNUSED)
{
    site_follow(home, "host-2:1");
    time_pass(MOMENT);
    assert_int_equal(far.code, GRPC_FAILED_PRECONDITION);
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(nothing_is_sent_before_a_subscription),
        STORY(heartbeats_keep_their_interval),
        STORY(a_silent_peer_is_dropped_at_the_timeout),
        STORY(a_gateway_that_stood_still_reads_before_it_judges),
        STORY(setting_the_date_times_nothing_out),
        STORY(changes_fold_while_a_response_is_unanswered),
        STORY(a_nack_is_retried_after_a_doubling_pause),
        STORY(a_change_does_not_wait_out_the_nack_of_an_older_version),
        STORY(a_service_that_leaves_the_list_loses_its_retries),
        STORY(a_withdrawn_sidecar_is_sent_empty_until_that_is_acknowledged),
        STORY(a_respelt_sidecar_is_sent_after_the_old_one_is_emptied),
        STORY(a_pile_of_unconfirmed_withdrawals_ends_the_stream),
        STORY(a_peer_that_acknowledges_nothing_fails_and_is_dropped_later),
        STORY(one_late_ack_makes_it_active_again),
        STORY(the_ack_waits_for_the_disk),
        STORY(time_spent_waiting_for_our_disk_is_not_silence),
        STORY(a_pile_of_unread_acks_ends_the_stream),
        STORY(heartbeats_pass_a_backlog),
        STORY(a_tombstone_lasts_thirty_days),
        STORY(stepping_down_redirects_the_stream),
    };

    return cmocka_run_group_tests_name("session", tests, NULL, NULL);
}
