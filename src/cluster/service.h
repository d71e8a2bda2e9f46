/* The server's side of proto/cluster.proto, and who may call what. */
#pragma once

#include "cluster/private.h"
#include "grpc/server.h"

void service_add(struct cluster *cluster, struct grpc_server *server);

/* A call with one request and one reply. */
struct visit {
    struct cluster *cluster;
    struct arena arena;  /* Lasts until the reply. */
    const char *caller;  /* A member's ID; NULL for Join. */
    const void *request; /* Of the method's type. */

    const struct unary_method *method;
    struct grpc_call *call; /* NULL once the caller has gone. */
};

/* Each frees the visit. */
void visit_reply(struct visit *visit, const void *reply);
void visit_fail(struct visit *visit, const struct error *err);

/* In admission.c. */
void serve_join(struct visit *visit);
void serve_leave(struct visit *visit);
void serve_resolve(struct visit *visit);

/* In proposals.c. The caller is a member, and we lead. */
void serve_forward(struct cluster *cluster, struct grpc_call *call, const char *member_id);
