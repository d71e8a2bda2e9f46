#include "provision/rpc.h"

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
    arena_fini(&rpc->arena);
    free(rpc);
    return call;
}

/* Only now, since a finished call has only a short while to drain. */
static void finish_reply(void *rpc)
{
    grpc_call_finish(rpc_release(rpc), &(struct grpc_status){ .code = GRPC_OK });
}

static void forget_reply(void *rpc, const struct grpc_status *status UNUSED)
{
    rpc_release(rpc);
}

void rpc_reply_packed(struct rpc *rpc, struct bytes message)
{
    static const struct grpc_handler handler = { .drained = finish_reply, .closed = forget_reply };
    struct error err;

    if (rpc->call == NULL) {
        rpc_release(rpc);
    } else if (hold(rpc, message.len, &err)) {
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
    if (rpc->request != NULL)
        method->serve(rpc);
    else
        rpc_fail(rpc, &err);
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

static void on_closed(void *arg, const struct grpc_status *status UNUSED)
{
    struct rpc *rpc = arg;

    rpc->call = NULL;
    if (rpc->request == NULL)
        rpc_release(rpc);
    else if (rpc->abandoned != NULL)
        rpc->abandoned(rpc->arg);
}

static bool admit(const struct rpc_binding *binding, struct grpc_call *call)
{
    const char *token = grpc_call_metadata(call, "x-consul-token");
    const char *authorization = grpc_call_metadata(call, "authorization");
    struct error err;
    struct grpc_status refusal = { .message = err.text };

    if (!access_check(binding->port.access, ACCESS_READ, token, authorization, &err))
        refusal.code = GRPC_UNAUTHENTICATED;
    else if (!access_check(binding->port.access, binding->method->needs, token, authorization,
                           &err))
        refusal.code = GRPC_PERMISSION_DENIED;
    else if (!cluster_is_ready(binding->port.cluster))
        refusal = (struct grpc_status){ .code = GRPC_UNAVAILABLE,
                                        .message = "the gateway is starting; try again" };
    else
        return true;
    grpc_call_finish(call, &refusal);
    return false;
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

    if (!admit(binding, call))
        return;
    grpc_call_trust(call, largest_request(binding->method));
    if (binding->method->serve_stream != NULL) {
        binding->method->serve_stream(binding->service, call);
        return;
    }
    struct rpc *rpc = NEW(struct rpc);
    rpc->service = binding->service;
    rpc->binding = binding;
    rpc->call = call;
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
