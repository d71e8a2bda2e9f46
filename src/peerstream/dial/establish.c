#include "peerstream/dial/establish.h"

#include "base/json.h"
#include "base/loop.h"
#include "grpc/unary.h"
#include "peerstream/admin.h"
#include "peerstream/calls.h"
#include "peerstream/credentials.h"
#include "peerstream/dial/connector.h"
#include "peerstream/dial/dialer.h"
#include "peerstream/surroundings.h"
#include "store/actor.h"

#define EXCHANGE_TIMEOUT (15 * SECOND)
#define TOMBSTONE_PAUSE MINUTE
#define STORE_ATTEMPTS 4
/* For a token that may be spent: one of our gateways answers it again, and a Consul does not. */
#define TRY_AGAIN "try the same token again, and get a new one if that is refused"

struct establishment {
    struct peering_errand errand;
    struct peerstream *ps;
    struct actor *actor;
    json_t *request;
    cluster_answer_fn *done;
    void *arg;

    struct arena arena;
    char *name;
    struct token token;
    const Stored__Peering *rehearsed; /* NULL if there is nothing to do. */
    const char *peer_id;              /* The token's, until an enrolment has given us our own. */
    const char *stream_secret;        /* NULL until the exchange. */
    const char *address;              /* Where the exchange took place. */

    struct dial_route route;
    struct dial_memory memory;
    struct connector *connector;
    struct grpc_unary *exchange;
    struct timer *retry;
    struct backoff backoff;
    unsigned store_attempts;
    bool writing, reserved;
    bool answer_lost; /* So the acceptor may have spent the token. */
};

static void finish(struct establishment *e, const struct error *err)
{
    json_t *answer = json_object();

    errand_end(e->ps, &e->errand);
    grpc_unary_cancel(e->exchange);
    connector_free(e->connector);
    route_fini(&e->route);
    timer_free(e->retry);
    peering_release(e->ps, e->reserved);
    e->done(e->arg, err ? NULL : answer, err);
    json_decref(answer);
    json_decref(e->request);
    actor_release(e->actor);
    free(e->memory.bad_hint);
    arena_fini(&e->arena);
    free(e);
}

static void abandon(struct peering_errand *errand)
{
    struct establishment *e = CONTAINER_OF(errand, struct establishment, errand);

    if (!e->writing) /* Otherwise closing the db ends it. */
        finish(e, &shutting_down);
}

static char *token_identity(struct arena *arena, const struct token *token)
{
    return arena_printf(arena, "%s/%s", token->peer_id, token->secret);
}

bool peering_was_made_by(const struct peering *peering, const struct token *token)
{
    struct arena arena = { 0 };
    bool same = peering != NULL && peering->stored->dialing != NULL &&
                secret_matches(token_identity(&arena, token), peering->stored->dialing->token_hash);

    arena_fini(&arena);
    return same;
}

static bool is_enrolment(const struct establishment *e)
{
    return !is_empty(e->token.enrolment);
}

/* An enrolment answers again, so it is asked in case the acceptor has lost the peering. */
static bool has_nothing_to_do(const struct establishment *e, const struct peering *live)
{
    return peering_was_made_by(live, &e->token) && (!is_enrolment(e) || peering_is_linked(live));
}

static bool check_conflicts(const struct establishment *e, const struct peering *live,
                            struct error *err)
{
    const struct peering *twin = peering_dialing_as(e->ps, e->peer_id);

    if (streq(e->token.server_name,
              authority_server_name(cluster_authority(peerstream_cluster(e->ps)))))
        return failure(err, ERR_INVALID,
                       "this cluster issued that token itself; use it at the other site");
    if (live != NULL && live->stored->accepting != NULL)
        return failure(err, ERR_CONFLICT,
                       "this side accepts %s, and cannot also dial it; delete that peering first, "
                       "or choose another name",
                       e->name);
    if (twin != NULL && twin != live)
        return failure(err, ERR_CONFLICT,
                       "that token is for the peering that is called %s here; use that name",
                       twin->name);
    return true;
}

static bool check_usable(const struct token *token, const Stored__Settings *settings,
                         struct error *err)
{
    if (!settings->draft && is_empty(token->secret))
        return failure(err, ERR_INVALID,
                       "the token has no secret; if it is for the draft dialect, add --dialect "
                       "draft");
    if (settings->draft && !is_empty(token->enrolment))
        return failure(err, ERR_INVALID,
                       "nobody can enrol in the draft dialect; leave --dialect out");
    if (token->root_count + settings->n_client_cas == 0)
        return failure(
            err, ERR_INVALID,
            "the token has no CA to verify the peer by; give its roots with --client-ca");
    return true;
}

void peering_adopt_token(struct arena *arena, Stored__Peering *stored, const struct token *token)
{
    Stored__Dialing *dialing = ARENA_NEW(arena, Stored__Dialing);

    stored__dialing__init(dialing);
    dialing->peer_id = token->peer_id;
    dialing->server_name = token->server_name;
    dialing->token_hash = secret_hash(arena, token_identity(arena, token));
    dialing->addresses = token->addresses;
    dialing->n_addresses = token->address_count;
    dialing->token_manual_addresses = token->manual_addresses;
    dialing->n_token_manual_addresses = token->manual_address_count;
    stored->dialing = dialing;
    stored->roots = token->roots;
    stored->n_roots = token->root_count;
    stored->remote_datacenter = token->datacenter;
    stored->remote_partition = token->partition;
}

static void succeed_predecessors(const struct establishment *e, struct batch *batch,
                                 Stored__Peering *stored)
{
    const struct peering *namesake = peering_find(e->ps, e->name), *tombstone;

    if (namesake != NULL && !peering_is_live(namesake))
        peering_remove(batch, namesake);
    /* Its successor at the other end knows nothing of these, and the draft has no list. */
    else if (namesake != NULL && stored->settings->draft)
        peering_remove_imports(batch, namesake);
    MAP_FOREACH(peering_tombstones(e->ps), tombstone) {
        const Stored__Dialing *dialing = tombstone->stored->dialing;

        if (dialing == NULL || !streq(dialing->peer_id, e->peer_id))
            continue;
        stored->draft_sent = tombstone->stored->draft_sent;
        stored->n_draft_sent = tombstone->stored->n_draft_sent;
        peering_remove(batch, tombstone);
    }
}

/* Runs twice. Before the exchange it is a rehearsal that writes nothing, so that the token is not
 * spent on a request that would be refused. */
static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct establishment *e = arg;
    const struct peering *namesake = peering_find(e->ps, e->name);
    const struct peering *live = namesake && peering_is_live(namesake) ? namesake : NULL;

    e->rehearsed = NULL;
    if (has_nothing_to_do(e, live))
        return true;
    if (!check_conflicts(e, live, err) ||
        (namesake == NULL && !peering_reserve(e->ps, &e->reserved, err)))
        return false;

    Stored__Peering *stored = live ? peering_edit(batch, live) : peering_draft(batch, e->name);
    peering_adopt_token(batch_arena(batch), stored, &e->token);
    stored->dialing->peer_id = (char *)e->peer_id;
    stored->dialing->paired_at_ms = clock_wall();
    if (e->stream_secret != NULL) {
        stored->dialing->stream_secret = (char *)e->stream_secret;
        stored->dialing->last_good_address = (char *)e->address;
    }
    if (!settings_apply(batch_arena(batch), e->request, live == NULL, stored, err) ||
        !check_usable(&e->token, stored->settings, err))
        return false;

    if (e->stream_secret == NULL && !stored->settings->draft) {
        e->rehearsed = pb_copy(&e->arena, stored);
        return true;
    }
    succeed_predecessors(e, batch, stored);
    peering_put_with_settings(batch, e->ps, stored);
    return true;
}

static void on_written(void *arg, const struct error *err);

static void submit(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct establishment *e = arg;
    struct actor *outer = actor_enter(e->actor);

    e->writing = true;
    peering_submit(e->ps, e->name, NULL, &ops, e);
    actor_enter(outer);
}

static bool is_usable(const struct establishment *e, const Wire__ExchangeReply *reply)
{
    return !is_empty(reply->stream_secret) && strlen(reply->stream_secret) <= KIB &&
           (!is_enrolment(e) || uuid_is_valid(reply->enrolled_id));
}

static void on_exchanged(void *arg, const struct grpc_status *status, const void *message)
{
    struct establishment *e = arg;
    const Wire__ExchangeReply *reply = message;
    struct error err;

    e->exchange = NULL;
    if (reply != NULL && is_usable(e, reply)) {
        if (is_enrolment(e))
            e->peer_id = arena_strdup(&e->arena, reply->enrolled_id);
        e->stream_secret = arena_strdup(&e->arena, reply->stream_secret);
        submit(e);
    } else if (reply != NULL) {
        error_set(&err, ERR_UNAVAILABLE, "%s answered with no usable stream secret", e->address);
        finish(e, &err);
    } else if (status->code == GRPC_PERMISSION_DENIED) {
        describe_failure(&err, e->address, status);
        error_prefix(&err, "the peer refused the token%s",
                     is_enrolment(e)
                         ? ""
                         : " (it works once, and expires; a new token comes from the other side)");
        finish(e, &err);
    } else {
        e->answer_lost |= !status->from_peer;
        connector_next(e->connector, status);
    }
}

static void on_connected(void *arg, struct grpc_channel *channel, const char *address)
{
    struct establishment *e = arg;
    Wire__ExchangeRequest message = WIRE__EXCHANGE_REQUEST__INIT;
    char claim[UUID_SIZE];
    const struct grpc_metadata metadata[] = { { CLAIM_HEADER, claim }, { 0 } };
    const struct grpc_unary_request request = {
        .path = METHOD_EXCHANGE_SECRET,
        .metadata = metadata,
        .timeout_ms = EXCHANGE_TIMEOUT,
        .message = &message,
        .reply_type = &wire__exchange_reply__descriptor,
    };

    authority_derive_secret(
        cluster_authority(peerstream_cluster(e->ps)),
        arena_printf(&e->arena, "claim/%s", token_identity(&e->arena, &e->token)), claim);
    message.peer_id = e->token.peer_id;
    message.establishment_secret = e->token.secret;
    if (is_enrolment(e))
        message.enrol_as = (char *)cluster_datacenter(peerstream_cluster(e->ps));
    e->address = address;
    e->exchange = grpc_unary_start(channel, &request, on_exchanged, e);
}

static void on_exhausted(void *arg, const struct error *causes, bool redirected UNUSED)
{
    const struct establishment *e = arg;
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "could not pair%s: %s",
              e->answer_lost ? "; " TRY_AGAIN : ", and the same token can be tried again",
              causes->text);
    finish(arg, &err);
}

/* Or one of them might terminate the very peering that the new token is for. */
static void pause_tombstones(const struct establishment *e)
{
    const struct peering *tombstone;

    MAP_FOREACH(peering_tombstones(e->ps), tombstone) {
        bool same_token = peering_was_made_by(tombstone, &e->token);

        /* A peering's token works once, and an enrolment's may bring the same peering again. */
        if (tombstone->dialer != NULL &&
            (is_enrolment(e)
                 ? same_token
                 : !same_token && streq(tombstone->stored->dialing->peer_id, e->peer_id)))
            dialer_postpone(tombstone->dialer, TOMBSTONE_PAUSE);
    }
}

static void dial(struct establishment *e)
{
    static const struct connector_handler handler = { on_connected, on_exhausted };
    struct error err;

    if (!route_init(&e->route, e->ps, e->rehearsed, &err)) {
        finish(e, &err);
        return;
    }
    pause_tombstones(e);
    e->connector = connector_new(&e->route, &e->memory, &handler, e);
}

static void on_not_stored(struct establishment *e, const struct error *cause)
{
    bool may_pass = cause->kind == ERR_UNAVAILABLE || cause->kind == ERR_INTERNAL;
    struct error err = *cause;

    if (may_pass && !peerstream_has_stopped(e->ps) && --e->store_attempts > 0) {
        timer_start(e->retry, backoff_next(&e->backoff, 500, 5 * SECOND));
        return;
    }
    error_prefix(&err, "the peering was not stored; " TRY_AGAIN);
    finish(e, &err);
}

static void on_written(void *arg, const struct error *err)
{
    struct establishment *e = arg;

    e->writing = false;
    if (err != NULL && e->stream_secret != NULL)
        on_not_stored(e, err);
    else if (err != NULL || e->rehearsed == NULL)
        finish(e, err);
    else if (peerstream_has_stopped(e->ps))
        finish(e, &shutting_down);
    else
        dial(e);
}

static bool read_request(struct establishment *e, struct error *err)
{
    static const char *const keys[] = { "PeerName", "PeeringToken", "Partition", NULL };
    char *text = "";

    return settings_check_keys(e->request, keys, err) &&
           json_get_string(e->request, "PeerName", &e->name, err) &&
           peering_name_check(e->name, err) &&
           json_get_string(e->request, "PeeringToken", &text, err) &&
           token_decode(&e->arena, text, &e->token, err);
}

void establish(struct peerstream *ps, const json_t *request, unsigned store_attempts,
               cluster_answer_fn *done, void *arg)
{
    struct establishment *e = NEW(struct establishment);
    struct error err;

    *e = (struct establishment){
        .errand.abandon = abandon,
        .ps = ps,
        .actor = actor_hold(actor_present()),
        .request = json_deep_copy(request),
        .done = done,
        .arg = arg,
        .retry = timer_new(submit, e),
        .store_attempts = store_attempts,
    };
    errand_begin(ps, &e->errand);
    if (!read_request(e, &err)) {
        finish(e, &err);
        return;
    }
    e->peer_id = e->token.peer_id;
    submit(e);
}

void peering_establish(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                       void *arg)
{
    establish(ps, request, STORE_ATTEMPTS, done, arg);
}
