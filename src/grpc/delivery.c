/* Telling a call's user what has happened, in order. The user may end the call in any callback. */
#include <utlist.h>

#include "grpc/connection.h"

void call_mark_due(struct grpc_call *call)
{
    if (call->is_due)
        return;
    call->is_due = true;
    DL_APPEND2(call->connection->due, call, due_prev, due_next);
    h2_wake(&call->connection->h2);
}

void call_conclude(struct grpc_call *call, const struct grpc_status *status)
{
    call_mark_due(call);
    if (call->outcome != NULL || call->released)
        return;

    struct outcome *outcome = NEW(struct outcome);
    if (status != NULL) {
        outcome->status.code = status->code;
        outcome->status.message = arena_strdup(&outcome->arena, status->message);
    } else {
        outcome->status = fields_get_status(&call->trailers, &outcome->arena);
        outcome->is_orderly = true;
    }
    call->outcome = outcome;
}

static void deliver_headers(struct grpc_call *call)
{
    struct grpc_connection *connection = call->connection;

    if (!call->got_headers || call->told_headers || call->released)
        return;
    call->told_headers = true;
    if (connection->owner->is_server && call->outcome == NULL)
        connection->owner->request(connection, call);
    else if (call->handler != NULL && call->handler->headers != NULL)
        call->handler->headers(call->arg);
}

static bool takes_messages(const struct grpc_call *call)
{
    return call->handler != NULL && !call->released && !call->paused &&
           call->standing != CALL_JUDGED;
}

/* This overrides a status that was to follow the bad message. */
static void reject_input(struct grpc_call *call, enum frame_result fault)
{
    framer_fini(&call->inbox);
    if (call->outcome != NULL && call->outcome->is_orderly) {
        arena_fini(&call->outcome->arena);
        free(call->outcome);
        call->outcome = NULL;
    }
    if (fault == FRAME_TOO_LARGE)
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "%s message is over the limit of %zu bytes",
                  call->standing == CALL_STRANGER ? "the first" : "a", call->max_message);
    else if (fault == FRAME_COMPRESSED)
        call_fail(call, GRPC_UNIMPLEMENTED, "compressed messages are not supported");
    else
        call_fail(call, GRPC_INTERNAL, "the stream ended within a message");
}

/* Part of a message earns window too, or one larger than the window could never arrive. */
static void await_input(struct grpc_call *call)
{
    const struct outcome *outcome = call->outcome;
    bool ended_well =
        call->got_end || (outcome && outcome->is_orderly && outcome->status.code == GRPC_OK);

    if (ended_well && framer_held(&call->inbox) > 0) {
        reject_input(call, FRAME_INCOMPLETE);
    } else if (call->standing == CALL_TRUSTED && call->stream.id != 0 && call->uncredited > 0) {
        h2_stream_consume(&call->stream, call->uncredited);
        call->uncredited = 0;
    }
}

static void deliver_messages(struct grpc_call *call)
{
    struct bytes message;

    while (takes_messages(call)) {
        enum frame_result result = framer_next(&call->inbox, call->max_message, &message);
        if (result == FRAME_INCOMPLETE) {
            await_input(call);
            return;
        }
        if (result != FRAME_MESSAGE) {
            reject_input(call, result);
            return;
        }
        if (call->standing == CALL_STRANGER) {
            call->standing = CALL_JUDGED;
            call_watch_time(call);
        }
        if (call->handler->message != NULL)
            call->handler->message(call->arg, message);
    }
}

static bool is_running(const struct grpc_call *call)
{
    return call->handler != NULL && !call->released && call->outcome == NULL;
}

static void deliver_progress(struct grpc_call *call)
{
    if (is_running(call) && call->got_end && !call->told_end && !call->paused &&
        framer_held(&call->inbox) == 0) {
        call->told_end = true;
        if (call->handler->half_closed != NULL)
            call->handler->half_closed(call->arg);
    }
    if (is_running(call) && call->owes_drained && call->outbox.len == 0) {
        call->owes_drained = false;
        if (call->handler->drained != NULL)
            call->handler->drained(call->arg);
    }
}

static void deliver_outcome(struct grpc_call *call)
{
    if (call->released || call->outcome == NULL || (call->paused && call->outcome->is_orderly))
        return;
    call_release(call);
    if (call->handler != NULL)
        call->handler->closed(call->arg, &call->outcome->status);
}

void call_deliver(struct grpc_call *call)
{
    deliver_headers(call);
    deliver_messages(call);
    deliver_progress(call);
    deliver_outcome(call);
    if (call->released && call->stream.id == 0)
        call_free(call);
}
