#include "peerstream/accept/caller.h"

#include "peerstream/calls.h"

void caller_finish(struct caller *caller, const struct grpc_status *status)
{
    if (caller->call != NULL)
        grpc_call_finish(caller->call, status);
    arena_fini(&caller->arena);
    free(caller);
}

struct peering *caller_peering(const struct caller *caller)
{
    return peering_accepted_as(caller->ps, caller->peer_id);
}

void caller_refuse(struct caller *caller, const struct error *err)
{
    struct grpc_status status = status_for_peer(err);

    if (caller->call != NULL)
        peering_note_refusal(caller_peering(caller), grpc_call_peer_address(caller->call),
                             err->text);
    caller_finish(caller, &status);
}

void caller_answer_exchange(void *arg, const struct error *err)
{
    struct caller *caller = arg;
    Wire__ExchangeReply reply = WIRE__EXCHANGE_REPLY__INIT;

    if (err != NULL) {
        caller_refuse(caller, err);
        return;
    }
    reply.stream_secret = caller->new_secret;
    reply.enrolled_id = caller->enrolled_id;
    if (caller->call != NULL)
        grpc_call_send_message(caller->call, &reply);
    caller_finish(caller, &(struct grpc_status){ .code = GRPC_OK });
}

static void on_message(void *arg, struct bytes message)
{
    struct caller *caller = arg;

    caller->judging = true;
    grpc_call_pause(caller->call);
    caller->judge(caller, message);
}

static void on_half_closed(void *arg)
{
    struct caller *caller = arg;

    if (!caller->judging)
        caller_finish(caller, &(struct grpc_status){ .code = GRPC_INVALID_ARGUMENT,
                                                     .message = "the call had no message" });
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct caller *caller = arg;

    caller->call = NULL;
    if (!caller->judging)
        caller_finish(caller, status);
}

void caller_await(struct peerstream *ps, struct grpc_call *call,
                  void (*judge)(struct caller *caller, struct bytes message))
{
    static const struct grpc_handler handler = {
        .message = on_message,
        .half_closed = on_half_closed,
        .closed = on_closed,
    };
    struct caller *caller = NEW(struct caller);

    *caller =
        (struct caller){ .ps = ps, .call = call, .judge = judge, .peer_id = "", .secret = "" };
    grpc_call_attach(call, &handler, caller);
}
