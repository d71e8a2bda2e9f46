/* ExchangeSecret: spends a token's secret, once, for a pending stream secret. Any member of a
 * cluster takes it, since the write reaches the leader like any other.
 *
 * One of our dialers also sends a claim, a secret of its own, and the stream secret then follows
 * from that, the token and our root key. So if the answer is lost it can be given again, to that
 * dialer alone. */
#include "peerstream/accept/acceptor.h"
#include "peerstream/accept/caller.h"
#include "peerstream/accept/enrol.h"
#include "peerstream/credentials.h"
#include "peerstream/surroundings.h"

static void choose_stream_secret(struct caller *caller)
{
    const struct authority *authority = cluster_authority(peerstream_cluster(caller->ps));

    if (caller->claim != NULL && authority_is_ready(authority))
        authority_derive_secret(
            authority, arena_printf(&caller->arena, "stream/%s/%s", caller->claim, caller->secret),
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

    if (caller->call == NULL)
        return failure(err, ERR_UNAVAILABLE, "the dialer has gone, so its token stays unspent");
    if (is_repeat(caller))
        return true;
    if (!credentials_check_token(peering, caller->secret, err))
        return false;

    Stored__Peering *stored = peering_edit(batch, peering);
    if (!credentials_grant(caller->ps, batch_arena(batch), stored, caller->new_secret,
                           grpc_call_peer_chain(caller->call), err))
        return false;
    peering_put(batch, stored);
    return true;
}

static void on_caught_up(void *arg, const struct error *barrier_err)
{
    static const struct write_ops ops = { prepare, caller_answer_exchange };
    struct caller *caller = arg;
    const struct peering *peering = caller_peering(caller);
    struct error err;

    /* Checked here too, so that a stranger never gets as far as the write queue. */
    if (caller->call == NULL)
        caller_finish(caller, NULL);
    else if (barrier_err != NULL)
        caller_refuse(caller, barrier_err);
    else if (wants_to_enrol(caller))
        enrol_caller(caller);
    else if (!is_repeat(caller) && !credentials_check_token(peering, caller->secret, &err))
        caller_refuse(caller, &err);
    else
        peering_submit_for_peer(caller->ps, peering->name, RECORD_ITEM,
                                grpc_call_peer_address(caller->call), &ops, caller);
}

static void judge(struct caller *caller, struct bytes message)
{
    const char *claim = grpc_call_metadata(caller->call, CLAIM_HEADER);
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
    caller->enrol_as = request->enrol_as;
    if (claim != NULL && uuid_is_valid(claim))
        caller->claim = arena_strdup(&caller->arena, claim);
    choose_stream_secret(caller);
    /* A follower may not have heard of the token yet. */
    if (peerstream_leads(caller->ps))
        on_caught_up(caller, NULL);
    else
        db_barrier(peerstream_db(caller->ps), on_caught_up, caller);
}

void accept_exchange(void *arg, struct grpc_call *call)
{
    caller_await(arg, call, judge);
}
