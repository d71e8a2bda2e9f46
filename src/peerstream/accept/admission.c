/* The start of StreamResources: who is calling, and may they stream? */
#include "peerstream/accept/acceptor.h"
#include "peerstream/accept/caller.h"
#include "peerstream/calls.h"
#include "peerstream/credentials.h"
#include "peerstream/registry.h"
#include "peerstream/stream.h"
#include "peerstream/surroundings.h"

#define LONGEST_REMOTE_NAME 128

static void decide(struct caller *caller, struct bytes subscription);

static void redirect(struct peerstream *ps, struct grpc_call *call)
{
    struct arena arena = { 0 };
    struct grpc_status status = not_leading(ps, &arena);

    grpc_call_finish(call, &status);
    arena_fini(&arena);
}

/* The call has ended, or is someone else's now. */
static void let_go(struct caller *caller)
{
    caller->call = NULL;
    caller_finish(caller, NULL);
}

static char *remote_name(char *name)
{
    return strlen(name) <= LONGEST_REMOTE_NAME ? name : "";
}

static bool prepare_activation(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct caller *caller = arg;
    const struct peering *peering = caller_peering(caller);

    if (peering == NULL || !credential_holds(peering->stored->accepting->pending, caller->secret))
        return true;

    Stored__Peering *stored = peering_edit(batch, peering);
    stored->accepting->active = stored->accepting->pending;
    stored->accepting->pending = NULL;
    stored->has_streamed = true;
    if (caller->remote != NULL) {
        stored->remote_datacenter = remote_name(caller->remote->datacenter);
        stored->remote_partition = remote_name(caller->remote->partition);
    }
    peering_put(batch, stored);
    return true;
}

/* Anything may have changed while the write waited, so the caller is judged afresh. */
static void on_activated(void *arg, const struct error *err)
{
    struct caller *caller = arg;

    if (caller->call == NULL)
        let_go(caller);
    else if (err != NULL && peerstream_leads(caller->ps))
        caller_refuse(caller, err);
    else
        decide(caller, bytes_of(NULL, 0));
}

static bool authenticate(const struct caller *caller, const struct peering *peering, bool *pending,
                         struct error *err)
{
    if (is_empty(caller->peer_id))
        return failure(err, ERR_INVALID, "the first message has no PeerID");
    if (peering == NULL)
        return failure(err, ERR_INVALID,
                       "no peering here has that PeerID; it was deleted, or this is another "
                       "cluster; pair again with a new token");
    return credentials_check_stream(peering, caller->secret, grpc_call_peer_chain(caller->call),
                                    pending, err);
}

static void decide(struct caller *caller, struct bytes subscription)
{
    static const struct write_ops activation = { prepare_activation, on_activated };
    struct peering *peering = caller_peering(caller);
    struct error err;
    bool pending;

    if (!peerstream_leads(caller->ps)) {
        redirect(caller->ps, caller->call);
        let_go(caller);
    } else if (!authenticate(caller, peering, &pending, &err)) {
        caller_refuse(caller, &err);
    } else if (peering_is_tombstone(peering)) {
        send_in_dialect(caller->call, peering_dialect(peering),
                        MESSAGE_OF(TERMINATED, .terminated = EMPTY_BODY));
        caller_finish(caller, &peering_was_deleted);
    } else if (!peering_is_live(peering)) {
        caller_finish(caller,
                      &(struct grpc_status){
                          .code = GRPC_ABORTED,
                          .message = "the peering is terminated; pair again with a new token",
                      });
    } else if (pending) {
        peering_submit_for_peer(caller->ps, peering->name, RECORD_ITEM,
                                grpc_call_peer_address(caller->call), &activation, caller);
    } else {
        registry_catch_up(peering);
        stream_accept(peering, caller->call, subscription);
        let_go(caller);
    }
}

/* The PeerID is read first, so that the peering, and not the caller, chooses the dialect. */
static bool read_first(struct caller *caller, struct bytes data, bool *draft, struct error *err)
{
    caller->peer_id = message_peer_id(&caller->arena, data);

    const struct peering *peering = caller_peering(caller);
    *draft = peering != NULL && peering_dialect(peering) == DIALECT_DRAFT;

    const Wire__Message *message =
        message_decode(&caller->arena, *draft ? DIALECT_DRAFT : DIALECT_RELEASED, data, err);
    if (message == NULL)
        return failure(err, ERR_INVALID, "the first message does not decode: %s", err->text);
    if (message->body_case != (*draft ? WIRE__MESSAGE__BODY_REQUEST : WIRE__MESSAGE__BODY_OPEN))
        return failure(err, ERR_INVALID, "the first message must be %s",
                       *draft ? "a subscription" : "Open");
    if (!*draft) {
        caller->secret = message->open->stream_secret;
        caller->remote = message->open->remote;
    }
    return true;
}

static void judge(struct caller *caller, struct bytes message)
{
    struct error err;
    bool draft;

    if (read_first(caller, message, &draft, &err))
        decide(caller, draft ? message : bytes_of(NULL, 0));
    else
        caller_refuse(caller, &err);
}

void accept_stream(void *arg, struct grpc_call *call)
{
    struct peerstream *ps = arg;

    if (peerstream_leads(ps))
        caller_await(ps, call, judge);
    else
        redirect(ps, call);
}
