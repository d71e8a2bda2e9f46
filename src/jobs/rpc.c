#include "jobs/rpc.h"

#include "base/access.h"
#include "grpc/server.h"

#define MAX_DESIRED_STATE (16 * MIB)
#define MAX_ADMIN_REQUEST (4 * MIB)
#define MAX_READ_REQUEST (4 * KIB)

/* In requests that wait and replies that are unread. It is for each method, so that a stuck reader
 * stops no apply and no worker. */
#define MAX_HELD (32 * MIB)
#define CALL_OVERHEAD KIB

struct method {
    const char *path;
    enum access_level needs;
    const ProtobufCMessageDescriptor *request;
    void (*serve)(struct rpc *rpc);
    void (*serve_stream)(struct provisioner *provisioner, struct grpc_call *call);
};

struct binding {
    const struct method *method;
    struct provisioner *provisioner;
    const struct access *access;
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
    const struct method *method = rpc->binding->method;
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

static bool admit(const struct binding *binding, struct grpc_call *call)
{
    const char *token = grpc_call_metadata(call, "x-consul-token");
    const char *authorization = grpc_call_metadata(call, "authorization");
    struct error err;
    struct grpc_status refusal = { .message = err.text };

    if (!access_check(binding->access, ACCESS_READ, token, authorization, &err))
        refusal.code = GRPC_UNAUTHENTICATED;
    else if (!access_check(binding->access, binding->method->needs, token, authorization, &err))
        refusal.code = GRPC_PERMISSION_DENIED;
    else if (!cluster_is_ready(binding->provisioner->cluster))
        refusal = (struct grpc_status){ .code = GRPC_UNAVAILABLE,
                                        .message = "the gateway is starting; try again" };
    else
        return true;
    grpc_call_finish(call, &refusal);
    return false;
}

static size_t largest_request(const struct method *method)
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
    struct binding *binding = arg;

    if (!admit(binding, call))
        return;
    grpc_call_trust(call, largest_request(binding->method));
    if (binding->method->serve_stream != NULL) {
        binding->method->serve_stream(binding->provisioner, call);
        return;
    }
    struct rpc *rpc = NEW(struct rpc);
    rpc->provisioner = binding->provisioner;
    rpc->binding = binding;
    rpc->call = call;
    grpc_call_attach(call, &handler, rpc);
}

static void serve_ping(struct rpc *rpc)
{
    Peerstream__V1__PingResponse response = PEERSTREAM__V1__PING_RESPONSE__INIT;

    response.version = PEERSTREAM_VERSION;
    response.datacenter = (char *)cluster_datacenter(rpc->provisioner->cluster);
    response.node = (char *)cluster_self(rpc->provisioner->cluster)->node;
    rpc_reply(rpc, &response);
}

#define TAKES(type) (&peerstream__v1__##type##__descriptor)

static const struct method methods[] = {
    { PROVISIONER_METHOD("Ping"), ACCESS_READ, TAKES(ping_request), .serve = serve_ping },
    { PROVISIONER_METHOD("Plan"), ACCESS_READ, TAKES(desired_state), .serve = serve_plan },
    { PROVISIONER_METHOD("Provision"), ACCESS_ADMIN, TAKES(desired_state),
      .serve = serve_provision },
    { PROVISIONER_METHOD("Status"), ACCESS_READ, TAKES(status_request), .serve = serve_status },
    { PROVISIONER_METHOD("AcquireJob"), ACCESS_ADMIN, TAKES(acquire_job_request),
      .serve = serve_acquire_job },
    { PROVISIONER_METHOD("UpdateJob"), ACCESS_ADMIN, .serve_stream = serve_update_job },
    { PROVISIONER_METHOD("StoreLog"), ACCESS_ADMIN, .serve_stream = serve_store_log },
    { PROVISIONER_METHOD("CompleteJob"), ACCESS_ADMIN, TAKES(complete_job_request),
      .serve = serve_complete_job },
    { PROVISIONER_METHOD("CancelJob"), ACCESS_ADMIN, TAKES(cancel_job_request),
      .serve = serve_cancel_job },
    { PROVISIONER_METHOD("ListJobs"), ACCESS_READ, TAKES(list_jobs_request),
      .serve = serve_list_jobs },
    { PROVISIONER_METHOD("GetLog"), ACCESS_READ, TAKES(follow_request), .serve = serve_get_log },
    { PROVISIONER_METHOD("GetStateUpdate"), ACCESS_READ, TAKES(follow_request),
      .serve = serve_get_state_update },
};

void provision_serve(struct provisioner *provisioner, struct grpc_server *control,
                     const struct access *access)
{
    provisioner->bindings = xcalloc(ARRAY_LEN(methods), sizeof(struct binding));
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        provisioner->bindings[i] = (struct binding){ &methods[i], provisioner, access, 0 };
        grpc_server_add(control, methods[i].path, begin, &provisioner->bindings[i]);
    }
}
