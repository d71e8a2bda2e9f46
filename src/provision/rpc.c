#include "provision/rpc.h"

#include "base/address.h"
#include "base/turns.h"
#include "cluster/cluster.h"
#include "grpc/server.h"

#define MAX_DESIRED_STATE (16 * MIB)
#define MAX_ADMIN_REQUEST (4 * MIB)
#define MAX_READ_REQUEST (4 * KIB)

/* In requests that wait and replies that are unread. It is for each method, so that a stuck reader
 * stops no apply and no worker. */
#define MAX_HELD (32 * MIB)
#define CALL_OVERHEAD KIB

struct rpc_binding {
    const struct rpc_method *method;
    struct rpc_port port;
    void *service;
    size_t held;
};

static void let_go(struct rpc *rpc)
{
    rpc->binding->held -= rpc->held;
    rpc->held = 0;
}

/* Counts a message of that size in place of the one before. */
static bool hold(struct rpc *rpc, size_t size, struct error *err)
{
    let_go(rpc);
    if (rpc->binding->held >= MAX_HELD)
        return failure(err, ERR_UNAVAILABLE,
                       "too many calls of this method are waiting or unread; try again");
    rpc->held = size + CALL_OVERHEAD;
    rpc->binding->held += rpc->held;
    return true;
}

struct grpc_call *rpc_release(struct rpc *rpc)
{
    struct grpc_call *call = rpc->call;

    let_go(rpc);
    token_watch_free(rpc->watch);
    actor_release(rpc->actor);
    arena_fini(&rpc->arena);
    free(rpc);
    return call;
}

/* Only now, since a finished call has only a short while to drain. */
static void finish_reply(void *rpc)
{
    grpc_call_finish(rpc_release(rpc), &(struct grpc_status){ .code = GRPC_OK });
}

static void on_closed(void *arg, const struct grpc_status *status UNUSED)
{
    struct rpc *rpc = arg;

    rpc->call = NULL;
    if (rpc->request == NULL || rpc->is_answered)
        rpc_release(rpc);
    else if (rpc->abandoned != NULL)
        rpc->abandoned(rpc->arg);
}

void rpc_reply_packed(struct rpc *rpc, struct bytes message)
{
    static const struct grpc_handler handler = { .drained = finish_reply, .closed = on_closed };
    struct error err;

    if (rpc->call == NULL) {
        rpc_release(rpc);
    } else if (hold(rpc, message.len, &err)) {
        rpc->is_answered = true;
        grpc_call_attach(rpc->call, &handler, rpc);
        grpc_call_send(rpc->call, message, NULL);
        arena_fini(&rpc->arena);
    } else {
        rpc_fail(rpc, &err);
    }
}

void rpc_reply(struct rpc *rpc, const void *message)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, message);
    rpc_reply_packed(rpc, buffer_bytes(&packed));
    buffer_fini(&packed);
}

void rpc_fail(struct rpc *rpc, const struct error *err)
{
    struct grpc_status status = grpc_status_of(err);

    if (rpc->call != NULL)
        grpc_call_finish(rpc->call, &status);
    rpc_release(rpc);
}

static void on_request(void *arg, struct bytes message)
{
    struct rpc *rpc = arg;
    const struct rpc_method *method = rpc->binding->method;
    struct error err;

    if (rpc->request != NULL)
        return;
    if (hold(rpc, message.len, &err))
        rpc->request = pb_unpack(&rpc->arena, method->request, message, &err);
    if (rpc->request == NULL) {
        rpc_fail(rpc, &err);
        return;
    }
    struct actor *actor = actor_hold(rpc->actor), *outer = actor_enter(actor);
    turn_note_work(method->path);
    method->serve(rpc);
    actor_enter(outer);
    actor_release(actor);
}

static void on_half_closed(void *arg)
{
    struct rpc *rpc = arg;
    struct error err;

    if (rpc->request == NULL) {
        error_set(&err, ERR_INVALID, "the call ended without a request");
        rpc_fail(rpc, &err);
    }
}

void rpc_refuse_token(struct grpc_call *call, const struct error *why)
{
    enum grpc_code code = why->kind == ERR_UNAVAILABLE ? GRPC_UNAVAILABLE : GRPC_UNAUTHENTICATED;

    grpc_call_finish(call, &(struct grpc_status){ .code = code, .message = why->text });
}

static void on_token_ended(void *arg, const struct error *why)
{
    struct rpc *rpc = arg;

    if (rpc->call == NULL)
        return;
    rpc_refuse_token(rpc->call, why);
    on_closed(rpc, NULL);
}

/* The caller, or NULL once the call is refused. */
static struct actor *admit(const struct rpc_binding *binding, struct grpc_call *call)
{
    struct address from;
    struct error err;
    const struct presented presented = {
        .token = grpc_call_metadata(call, "x-consul-token"),
        .authorization = grpc_call_metadata(call, "authorization"),
        .address = address_parse(grpc_call_peer_address(call), &from, &err) ? from.host : "",
    };
    struct actor *actor = auth_admit(binding->port.auth, ACCESS_READ, &presented, &err);

    if (actor == NULL) {
        rpc_refuse_token(call, &err);
        return NULL;
    }
    actor_release(actor);
    if (!cluster_is_ready(binding->port.cluster))
        error_set(&err, ERR_UNAVAILABLE, "the gateway is starting; try again");
    else if ((actor = auth_admit(binding->port.auth, binding->method->needs, &presented, &err)))
        return actor;
    struct grpc_status refusal = grpc_status_of(&err);
    grpc_call_finish(call, &refusal);
    return NULL;
}

static size_t largest_request(const struct rpc_method *method)
{
    if (method->request == &peerstream__v1__desired_state__descriptor)
        return MAX_DESIRED_STATE;
    return method->needs == ACCESS_ADMIN ? MAX_ADMIN_REQUEST : MAX_READ_REQUEST;
}

static void begin(void *arg, struct grpc_call *call)
{
    static const struct grpc_handler handler = { .message = on_request,
                                                 .half_closed = on_half_closed,
                                                 .closed = on_closed };
    struct rpc_binding *binding = arg;
    struct actor *actor = admit(binding, call);

    if (actor == NULL)
        return;
    grpc_call_trust(call, largest_request(binding->method));
    if (binding->method->serve_stream != NULL) {
        struct actor *outer = actor_enter(actor);

        binding->method->serve_stream(binding->service, call);
        actor_enter(outer);
        actor_release(actor);
        return;
    }
    struct rpc *rpc = NEW(struct rpc);
    rpc->service = binding->service;
    rpc->binding = binding;
    rpc->call = call;
    rpc->actor = actor;
    rpc->watch = token_watch_new(binding->port.auth, actor, on_token_ended, rpc);
    grpc_call_attach(call, &handler, rpc);
}

struct rpc_binding *rpc_serve(const struct rpc_port *port, const struct rpc_method *methods,
                              void *service)
{
    size_t count = 0;

    while (methods[count].path != NULL)
        count++;
    struct rpc_binding *bindings = xcalloc(count, sizeof(*bindings));
    for (size_t i = 0; i < count; i++) {
        bindings[i] = (struct rpc_binding){ &methods[i], *port, service, 0 };
        grpc_server_add(port->server, methods[i].path, begin, &bindings[i]);
    }
    return bindings;
}
