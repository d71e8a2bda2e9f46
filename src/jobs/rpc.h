/* The Provisioner's methods, and the calls of those that take one request. */
#pragma once

#include "grpc/call.h"
#include "provision/provisioner.h"

/* A handler ends it exactly once, now or later, and that frees it. */
struct rpc {
    struct provisioner *provisioner;
    struct grpc_call *call; /* NULL once the client has gone. */
    struct arena arena;
    const void *request;
    void (*abandoned)(void *arg); /* If set, hears that the client has gone. */
    void *arg;
    struct binding *binding;
    size_t held; /* Its part of what its method's calls hold. */
};

void rpc_reply(struct rpc *rpc, const void *message);
void rpc_reply_packed(struct rpc *rpc, struct bytes message);
void rpc_fail(struct rpc *rpc, const struct error *err);
/* Ends it by handing over the call, to which the caller attaches at once. */
struct grpc_call *rpc_release(struct rpc *rpc);

void serve_plan(struct rpc *rpc);
void serve_provision(struct rpc *rpc);
void serve_status(struct rpc *rpc);
void serve_acquire_job(struct rpc *rpc);
void serve_complete_job(struct rpc *rpc);
void serve_cancel_job(struct rpc *rpc);
void serve_list_jobs(struct rpc *rpc);
void serve_get_log(struct rpc *rpc);
void serve_get_state_update(struct rpc *rpc);

/* These two take a stream, and so the bare call. */
void serve_update_job(struct provisioner *provisioner, struct grpc_call *call);
void serve_store_log(struct provisioner *provisioner, struct grpc_call *call);
