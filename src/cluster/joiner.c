#include "cluster/joiner.h"

#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"
#include "base/loop.h"
#include "cluster/join_token.h"
#include "cluster/methods.h"
#include "grpc/unary.h"
#include "net/backoff.h"
#include "tls/identity.h"
#include "tls/roots.h"

#define CONNECT_TIMEOUT (3 * SECOND)
#define CALL_TIMEOUT (10 * SECOND)

struct joiner {
    struct arena arena;
    const Cluster__JoinToken *token;
    struct tls_roots *roots;
    struct tls_identity *identity; /* Empty, unless it is leaving again. */
    const struct member *self;
    char attempt[UUID_SIZE];
    const struct joiner_handler *handler;
    void *arg;

    size_t tried;
    size_t strangers; /* How many addresses in a row were not the token's cluster. */
    struct grpc_channel *channel;
    struct grpc_unary *call;
    struct timer *next;
    struct backoff backoff; /* Between rounds of the addresses. */
    struct error failure;
};

static const char *present_address(const struct joiner *joiner)
{
    return joiner->token->addresses[joiner->tried % joiner->token->n_addresses];
}

static void hang_up(struct joiner *joiner)
{
    grpc_unary_cancel(joiner->call);
    grpc_channel_close(joiner->channel);
    joiner->call = NULL;
    joiner->channel = NULL;
}

static void fail(struct joiner *joiner)
{
    hang_up(joiner);
    error_prefix(&joiner->failure, "cannot join the cluster through %s", present_address(joiner));
    joiner->handler->failed(joiner->arg, &joiner->failure);
}

static void try_next(struct joiner *joiner)
{
    if (clock_wall() >= joiner->token->expires_at_ms) {
        error_prefix(&joiner->failure, "the join token has expired");
        fail(joiner);
        return;
    }
    log_throttled(LOG_LEVEL_WARN, "waiting to join the cluster: %s: %s", present_address(joiner),
                  joiner->failure.text);
    hang_up(joiner);
    joiner->tried++;
    timer_start(joiner->next, joiner->tried % joiner->token->n_addresses == 0
                                  ? backoff_next(&joiner->backoff, 250, 5 * SECOND)
                                  : 0);
}

static void open_channel(struct joiner *joiner, const struct grpc_channel_handler *handler)
{
    const struct grpc_channel_options options = {
        .address = present_address(joiner),
        .identity = joiner->identity,
        .roots = joiner->roots,
        .server_name = joiner->token->server_name,
        .connect_timeout_ms = CONNECT_TIMEOUT,
        .max_message = 4 * MIB,
    };

    joiner->channel = grpc_channel_open(&options, handler, joiner);
}

static void on_left(void *arg, const struct grpc_status *status, const void *reply)
{
    struct joiner *joiner = arg;

    joiner->call = NULL;
    if (reply == NULL)
        log_warn("cannot leave the cluster again (%s); run `peerstream cluster remove %s`",
                 status->message, joiner->self->node);
    fail(joiner);
}

static void leave_again(struct joiner *joiner, const Cluster__JoinReply *reply)
{
    const Cluster__MemberID caller = CLUSTER__MEMBER_ID__INIT;
    const struct grpc_unary_request request = {
        .path = LEAVE_PATH,
        .timeout_ms = CALL_TIMEOUT,
        .message = &caller,
        .reply_type = &stored__member__descriptor,
    };
    struct error err;

    if (!tls_identity_set(joiner->identity, reply->certificate_pem, reply->key_pem, &err))
        log_warn("the member certificate is unusable: %s", err.text);
    open_channel(joiner, NULL);
    joiner->call = grpc_unary_start(joiner->channel, &request, on_left, joiner);
}

static void on_joined(void *arg, const struct grpc_status *status, const void *reply)
{
    struct joiner *joiner = arg;

    joiner->call = NULL;
    if (reply != NULL) {
        hang_up(joiner);
        if (!joiner->handler->admitted(joiner->arg, reply, &joiner->failure))
            leave_again(joiner, reply);
        return;
    }
    grpc_status_to_error(status, &joiner->failure);
    if (status->from_peer && joiner->failure.kind != ERR_UNAVAILABLE)
        fail(joiner);
    else
        try_next(joiner);
}

static void on_ready(void *arg)
{
    struct joiner *joiner = arg;
    Cluster__JoinRequest join = CLUSTER__JOIN_REQUEST__INIT;
    const struct grpc_unary_request request = {
        .path = JOIN_PATH,
        .timeout_ms = CALL_TIMEOUT,
        .message = &join,
        .reply_type = &cluster__join_reply__descriptor,
    };

    join.secret = joiner->token->secret;
    join.attempt = joiner->attempt;
    join.node = (char *)joiner->self->node;
    join.address = (char *)joiner->self->address;
    joiner->strangers = 0;
    joiner->call = grpc_unary_start(joiner->channel, &request, on_joined, joiner);
}

static void on_failed(void *arg, enum grpc_channel_step step, const struct error *err)
{
    struct joiner *joiner = arg;

    joiner->failure = *err;
    joiner->strangers =
        step == GRPC_STEP_TLS && err->kind == ERR_DENIED ? joiner->strangers + 1 : 0;
    if (joiner->strangers < joiner->token->n_addresses) {
        try_next(joiner);
        return;
    }
    error_prefix(&joiner->failure, "it is not the cluster that issued the token");
    fail(joiner);
}

static void dial(void *arg)
{
    static const struct grpc_channel_handler handler = { .ready = on_ready, .failed = on_failed };

    open_channel(arg, &handler);
}

static bool read_token(struct joiner *joiner, const char *text, const char *datacenter,
                       struct error *err)
{
    const Cluster__JoinToken *token = join_token_decode(&joiner->arena, text, err);

    if (token == NULL)
        return false;
    if (!streq(token->datacenter, datacenter))
        return failure(err, ERR_INVALID,
                       "the join token is for the datacenter %s, not %s; pass --datacenter %s",
                       token->datacenter, datacenter, token->datacenter);
    joiner->token = token;
    joiner->roots = tls_roots_parse(token->roots, token->n_roots, err);
    return joiner->roots != NULL || failure_in(err, "the join token is damaged");
}

struct joiner *joiner_new(const char *token, const char *datacenter, const struct member *self,
                          const struct joiner_handler *handler, void *arg, struct error *err)
{
    struct joiner *joiner = NEW(struct joiner);

    *joiner = (struct joiner){ .self = self, .handler = handler, .arg = arg };
    joiner->identity = tls_identity_new();
    joiner->next = timer_new(dial, joiner);
    uuid_random(joiner->attempt);
    if (!read_token(joiner, token, datacenter, err)) {
        joiner_free(joiner);
        return NULL;
    }
    timer_start(joiner->next, 0);
    return joiner;
}

void joiner_free(struct joiner *joiner)
{
    if (joiner == NULL)
        return;
    hang_up(joiner);
    timer_free(joiner->next);
    tls_identity_free(joiner->identity);
    tls_roots_unref(joiner->roots);
    arena_fini(&joiner->arena);
    free(joiner);
}
