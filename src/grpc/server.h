/* A gRPC listener. It bounds what strangers can hold; see grpc_call_trust(). */
#pragma once

#include "grpc/call.h"

struct grpc_server;
struct h2_connection;
struct tls_identity;

/* Gets each new call of a method, and must attach a handler or end the call. */
typedef void grpc_method_fn(void *arg, struct grpc_call *call);

/* Binds at once, and accepts when the loop runs. The identity is borrowed; NULL means plaintext.
 * With TLS it asks every client for a certificate and leaves judging it to the methods. */
MUST_USE struct grpc_server *grpc_server_new(const char *address, struct tls_identity *identity,
                                             struct error *err);

/* For a server whose methods go by something else. */
void grpc_server_ask_no_certificates(struct grpc_server *server);

/* `path` is "/package.Service/Method", and is borrowed. */
void grpc_server_add(struct grpc_server *server, const char *path, grpc_method_fn *begin,
                     void *arg);

/* A client whose TLS handshake asks for TLS_TUNNEL goes to `divert`, for h2_take_over(). */
typedef void grpc_divert_fn(void *arg, struct h2_connection *connection);
void grpc_server_divert_tunnels(struct grpc_server *server, grpc_divert_fn *divert, void *arg);

/* The one that listens. Borrowed. */
int grpc_server_socket(const struct grpc_server *server);

/* Closes the calls that are still open with UNAVAILABLE, writes out what the sockets take without
 * waiting, and frees. Not from within a gRPC callback. Accepts NULL. */
void grpc_server_free(struct grpc_server *server);
