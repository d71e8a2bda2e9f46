#include "peerstream/accept/caller.h"

#include "base/log.h"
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
    struct peering *peering = map_get(&caller->ps->by_id, caller->peer_id);

    return peering != NULL && peering->stored->accepting != NULL ? peering : NULL;
}

void caller_refuse(struct caller *caller, const struct error *err)
{
    struct peering *peering = caller_peering(caller);
    struct grpc_status status = status_for_peer(err);

    if (caller->call != NULL) {
        const char *source = grpc_call_peer_address(caller->call);

        log_throttled(LOG_LEVEL_WARN, "refused %s, which asked for %s%s: %s", source,
                      peering ? "peering " : "no known peering", peering ? peering->name : "",
                      err->text);
        if (peering != NULL)
            peering_note_refusal(peering, source, err->text);
    }
    caller_finish(caller, &status);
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
