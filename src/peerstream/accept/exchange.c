/* ExchangeSecret: spends a token's secret, once, for a pending stream secret. Any member of a
 * cluster takes it, since the write reaches the leader like any other.
 *
 * One of our dialers also sends a claim, a secret of its own, and the stream secret then follows
 * from that, the token and our root key. So if the answer is lost it can be given again, to that
 * dialer alone. */
#include "peerstream/accept/acceptor.h"
#include "peerstream/accept/caller.h"
#include "peerstream/credentials.h"

static void choose_stream_secret(struct caller *caller)
{
    const char *claim = grpc_call_metadata(caller->call, CLAIM_HEADER);
    const struct authority *authority = cluster_authority(caller->ps->cluster);

    if (claim != NULL && uuid_is_valid(claim) && authority_is_ready(authority))
        authority_derive_secret(authority,
                                arena_printf(&caller->arena, "stream/%s/%s", claim, caller->secret),
                                caller->new_secret);
    else
        uuid_random(caller->new_secret);
}

static bool is_repeat(const struct caller *caller)
{
    const struct peering *peering = caller_peering(caller);

    return peering != NULL && peering_is_live(peering) &&
           credential_holds(peering->stored->accepting->pending, caller->new_secret);
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    const struct caller *caller = arg;
    const struct peering *peering = caller_peering(caller);
    Stored__Credential pending = STORED__CREDENTIAL__INIT;
    char *pin;

    if (caller->call == NULL)
        return failure(err, ERR_UNAVAILABLE, "the dialer has gone, so its token stays unspent");
    if (is_repeat(caller))
        return true;
    if (!credentials_check_exchange(peering, caller->secret, grpc_call_peer_chain(caller->call),
                                    &pin, err))
        return false;

    Stored__Peering *stored = peering_edit(batch, peering);
    pending.secret_hash = secret_hash(batch_arena(batch), caller->new_secret);
    pending.pinned_roots = &pin;
    pending.n_pinned_roots = pin != NULL;
    stored->accepting->pending = &pending;
    stored->accepting->establishment_hash.len = 0;
    stored->accepting->establishment_expires_at_ms = 0;
    peering_put(batch, stored);
    free(pin);
    return true;
}

static void on_spent(void *arg, const struct error *err)
{
    struct caller *caller = arg;
    Wire__ExchangeReply reply = WIRE__EXCHANGE_REPLY__INIT;

    if (err != NULL) {
        caller_refuse(caller, err);
        return;
    }
    reply.stream_secret = caller->new_secret;
    if (caller->call != NULL)
        grpc_call_send_message(caller->call, &reply);
    caller_finish(caller, &(struct grpc_status){ .code = GRPC_OK });
}

static void on_caught_up(void *arg, const struct error *barrier_err)
{
    static const struct write_ops ops = { prepare, on_spent };
    struct caller *caller = arg;
    const struct peering *peering = caller_peering(caller);
    struct error err;

    /* Checked here too, so that a stranger never gets as far as the write queue. */
    if (barrier_err != NULL)
        caller_refuse(caller, barrier_err);
    else if (!is_repeat(caller) && !credentials_check_token(peering, caller->secret, &err))
        caller_refuse(caller, &err);
    else
        peering_submit(caller->ps, peering->name, RECORD_ITEM, &ops, caller);
}

static void judge(struct caller *caller, struct bytes message)
{
    struct error err;
    const Wire__ExchangeRequest *request =
        pb_unpack(&caller->arena, &wire__exchange_request__descriptor, message, &err);

    if (request == NULL) {
        err.kind = ERR_INVALID;
        caller_refuse(caller, &err);
        return;
    }
    caller->peer_id = request->peer_id;
    caller->secret = request->establishment_secret;
    choose_stream_secret(caller);
    /* A follower may not have heard of the token yet. */
    if (caller->ps->leading)
        on_caught_up(caller, NULL);
    else
        db_barrier(caller->ps->db, on_caught_up, caller);
}

void accept_exchange(void *arg, struct grpc_call *call)
{
    caller_await(arg, call, judge);
}
