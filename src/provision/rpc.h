/* The methods of the control port: who may call them, and the calls that take one request. */
#pragma once

#include "auth/auth.h"
#include "base/pb.h"
#include "grpc/call.h"
#include "provision/messages.h"

struct auth;
struct cluster;
struct grpc_server;
struct listeners;

/* A handler ends it exactly once, now or later, and that frees it. */
struct rpc {
    void *service;          /* As given to rpc_serve(). */
    struct grpc_call *call; /* NULL once the client has gone. */
    struct actor *actor;
    struct arena arena;
    const void *request;
    void (*abandoned)(void *arg); /* If set, hears that the client or its token has gone. */
    void *arg;
    struct rpc_binding *binding;
    struct token_watch *watch;
    bool is_answered;
    size_t held; /* Its part of what its method's calls hold. */
};

void rpc_reply(struct rpc *rpc, const void *message);
void rpc_reply_packed(struct rpc *rpc, struct bytes message);
void rpc_fail(struct rpc *rpc, const struct error *err);
/* Ends it by handing over the call, to which the caller attaches at once. */
struct grpc_call *rpc_release(struct rpc *rpc);
/* Finishes a call whose token is unknown, or has ended. */
void rpc_refuse_token(struct grpc_call *call, const struct error *why);

#define RPC_TAKES(type) (&peerstream__v1__##type##__descriptor)

/* It has either a request and `serve`, or takes a stream and so the bare call. Both are called with
 * the caller as the present actor. Whoever has a bare call watches that actor's token. */
struct rpc_method {
    const char *path;
    enum access_level needs;
    const ProtobufCMessageDescriptor *request;
    void (*serve)(struct rpc *rpc);
    void (*serve_stream)(void *service, struct grpc_call *call);
};

struct rpc_port {
    struct grpc_server *server;
    const struct cluster *cluster;
    struct auth *auth;
    const struct listeners *listeners; /* This member's, for apply. */
};

/* Adds the methods, which end with a zeroed one. Free the result after the server. */
NEVER_NULL struct rpc_binding *rpc_serve(const struct rpc_port *port,
                                         const struct rpc_method *methods, void *service);
