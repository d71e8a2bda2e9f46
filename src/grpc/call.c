#include "grpc/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

#include "base/loop.h"
#include "base/pb.h"
#include "grpc/connection.h"
#include "tls/roots.h"

#define GRACE (2 * SECOND)

struct grpc_call *call_new(struct grpc_connection *connection)
{
    struct grpc_call *call = NEW(struct grpc_call);

    call->connection = connection;
    call->standing = call_is_served(call) ? CALL_STRANGER : CALL_TRUSTED;
    call->deadline = NEVER;
    call->last_data = clock_now();
    h2_stream_init(&call->stream, &connection->h2);
    return call;
}

void call_free(struct grpc_call *call)
{
    struct grpc_connection *connection = call->connection;

    h2_stream_fini(&call->stream);
    if (call->is_due)
        DL_DELETE2(connection->due, call, due_prev, due_next);
    if (call->standing != CALL_TRUSTED)
        h2_consume(&connection->h2, call->uncredited);
    if (call->standing == CALL_TRUSTED && call_is_served(call) && --connection->trusted_calls == 0)
        connection->owner->trust_changed(connection);

    if (call->outcome != NULL)
        arena_fini(&call->outcome->arena);
    free(call->outcome);
    timer_free(call->timer);
    fields_fini(&call->headers);
    fields_fini(&call->trailers);
    framer_fini(&call->inbox);
    outbox_fini(&call->outbox);
    free(call);
}

void grpc_call_attach(struct grpc_call *call, const struct grpc_handler *handler, void *arg)
{
    call->handler = handler;
    call->arg = arg;
}

/* Time. */

static void on_timeout(void *arg)
{
    struct grpc_call *call = arg;

    if (call->released) {
        call_reset(call, NGHTTP2_CANCEL);
    } else if (call->standing == CALL_STRANGER && call->deadline > clock_now() + SECOND) {
        call_fail(call, GRPC_DEADLINE_EXCEEDED, "no first message came within the limit of %d s",
                  (int)(STRANGER_TIMEOUT / SECOND));
    } else {
        call_fail(call, GRPC_DEADLINE_EXCEEDED, "the call took longer than its deadline");
    }
}

static void start_timer(struct grpc_call *call, int64_t delay_ms)
{
    if (call->timer == NULL)
        call->timer = timer_new(on_timeout, call);
    timer_start(call->timer, delay_ms);
}

void call_watch_time(struct grpc_call *call)
{
    int64_t limit = call->standing == CALL_STRANGER ? STRANGER_TIMEOUT : NEVER;

    if (call->deadline != NEVER)
        limit = MIN(limit, call->deadline - clock_now());
    if (limit != NEVER) {
        start_timer(call, limit);
    } else {
        timer_free(call->timer);
        call->timer = NULL;
    }
}

void call_set_timeout(struct grpc_call *call, int64_t timeout_ms)
{
    if (timeout_ms == NEVER)
        return;
    call->deadline = clock_now() + timeout_ms;
    call_watch_time(call);
}

/* Sending. */

static bool can_send(const struct grpc_call *call)
{
    return call->stream.id != 0 && !call->sending_ended;
}

static struct fields response_headers(const char *http_status)
{
    struct fields headers = { 0 };

    fields_add_text(&headers, ":status", http_status);
    fields_add_text(&headers, "content-type", "application/grpc");
    return headers;
}

void grpc_call_send_headers(struct grpc_call *call, const struct grpc_metadata *metadata)
{
    if (call->sent_headers || !can_send(call))
        return;

    struct fields headers = response_headers("200");
    for (; metadata != NULL && metadata->name != NULL; metadata++)
        fields_add_text(&headers, metadata->name, metadata->value);
    call->sent_headers = true;
    h2_stream_respond(&call->stream, &headers, true);
    fields_fini(&headers);
}

void grpc_call_send(struct grpc_call *call, struct bytes head, struct blob *tail)
{
    if (!can_send(call))
        return;
    grpc_call_send_headers(call, NULL);
    outbox_append(&call->outbox, head, tail);
    h2_stream_wake(&call->stream);
}

void grpc_call_send_message(struct grpc_call *call, const void *message)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, message);
    grpc_call_send(call, buffer_bytes(&packed), NULL);
    buffer_fini(&packed);
}

void grpc_call_send_first(struct grpc_call *call, struct bytes message)
{
    if (!can_send(call))
        return;
    grpc_call_send_headers(call, NULL);
    outbox_prepend(&call->outbox, message);
    h2_stream_wake(&call->stream);
}

size_t grpc_call_backlog(const struct grpc_call *call)
{
    return call->outbox.len;
}

size_t grpc_call_copied_backlog(const struct grpc_call *call)
{
    return call->outbox.len - call->outbox.tail_len;
}

/* Receiving. */

void grpc_call_pause(struct grpc_call *call)
{
    call->paused = true;
}

void grpc_call_resume(struct grpc_call *call)
{
    if (!call->paused)
        return;
    call->paused = false;
    call_mark_due(call);
}

void grpc_call_trust(struct grpc_call *call, size_t max_message)
{
    struct grpc_connection *connection = call->connection;

    call->max_message = max_message;
    if (call->standing == CALL_TRUSTED)
        return;
    call->standing = CALL_TRUSTED;
    call_watch_time(call);
    connection_widen(call);
    call_mark_due(call);

    connection->was_trusted = true;
    connection->stranger_frames = 0;
    if (++connection->trusted_calls == 1)
        connection->owner->trust_changed(connection);
}

int64_t grpc_call_last_data(const struct grpc_call *call)
{
    return call->last_data;
}

const char *grpc_call_metadata(const struct grpc_call *call, const char *name)
{
    return fields_get(&call->headers, name);
}

const struct tls_chain *grpc_call_peer_chain(const struct grpc_call *call)
{
    return call->connection->h2.peer_chain;
}

void grpc_call_forget_headers(struct grpc_call *call)
{
    if (call->got_headers)
        fields_fini(&call->headers);
    if (call->connection->h2.peer_chain != NULL)
        tls_chain_shrink(call->connection->h2.peer_chain);
}

const char *grpc_call_peer_address(const struct grpc_call *call)
{
    return call->connection->h2.peer_address;
}

bool grpc_call_is_mutual(const struct grpc_call *call)
{
    return call->connection->h2.is_mutual;
}

/* Ending. */

void grpc_call_close_send(struct grpc_call *call)
{
    if (!can_send(call))
        return;
    call->sending_ended = true;
    h2_stream_wake(&call->stream);
}

static void send_status(struct grpc_call *call, const char *http_status,
                        const struct grpc_status *status)
{
    if (!can_send(call))
        return;
    if (call->sent_headers) {
        fields_add_status(&call->trailers, status);
    } else {
        struct fields trailers_only = response_headers(http_status);
        fields_add_status(&trailers_only, status);
        h2_stream_respond(&call->stream, &trailers_only, false);
        fields_fini(&trailers_only);
    }
    grpc_call_close_send(call);
}

void call_reset(struct grpc_call *call, uint32_t code)
{
    h2_stream_reset(&call->stream, code);
    call_mark_due(call);
}

void call_release(struct grpc_call *call)
{
    call->released = true;
    if (call->stream.id != 0) {
        /* What is discarded must not keep the sender from reaching its own end. */
        h2_stream_consume(&call->stream, call->uncredited);
        start_timer(call, GRACE);
    }
    call_mark_due(call);
}

void grpc_call_finish(struct grpc_call *call, const struct grpc_status *status)
{
    if (call_is_served(call))
        send_status(call, "200", status ? status : &(struct grpc_status){ .code = GRPC_OK });
    else
        grpc_call_close_send(call);
    call_release(call);
}

void call_refuse(struct grpc_call *call, const char *http_status, const char *message)
{
    send_status(call, http_status,
                &(struct grpc_status){ .code = GRPC_INVALID_ARGUMENT, .message = message });
    call_release(call);
}

void grpc_call_cancel(struct grpc_call *call)
{
    call_reset(call, NGHTTP2_CANCEL);
    call_release(call);
}

void call_fail(struct grpc_call *call, enum grpc_code code, const char *format, ...)
{
    char text[256];
    const struct grpc_status status = { .code = code, .message = text };
    va_list args;

    if (call->released)
        return;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    call_conclude(call, &status);
    if (call_is_served(call))
        send_status(call, "200", &status);
    else
        call_reset(call, NGHTTP2_CANCEL);
}
