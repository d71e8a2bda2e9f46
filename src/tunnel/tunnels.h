/* Service traffic, as the rest of the gateway sees it. A flow is one TCP connection, carried as an
 * HTTP/2 CONNECT stream on a data connection: see docs/protocol.md. */
#pragma once

#include "base/error.h"

struct catalog;
struct cluster;
struct grpc_server;
struct instance;
struct peerstream;
struct tunnels;

struct tunnel_options {
    size_t max_flows;       /* From one peer. */
    size_t max_flow_memory; /* For all flows together. */
    int64_t drain_ms;
    /* The peerings' own. Data connections keep to these where they are the stricter. */
    int64_t heartbeat_interval_ms, heartbeat_timeout_ms;
};

/* Call it after peerstream_new(), and before the cluster starts. The options are copied. */
NEVER_NULL struct tunnels *tunnels_new(const struct tunnel_options *options,
                                       struct catalog *catalog, struct cluster *cluster,
                                       struct peerstream *ps, struct grpc_server *server);
/* The first step of shutting down, before the lead is handed over: takes no new flows. `done` is
 * called once the open ones have ended or `drain_ms` has passed, maybe before this returns. */
void tunnels_drain(struct tunnels *tunnels, void (*done)(void *arg), void *arg);
/* Resets what is still open. Before peerstream_stop(). */
void tunnels_stop(struct tunnels *tunnels);
/* After grpc_server_free() and db_close(). Both accept NULL. */
void tunnels_free(struct tunnels *tunnels);

/* What a client of ours wants to reach. */
struct tunnel_target {
    char *const *peers; /* The first that can serve it wins. At least one. */
    size_t peer_count;
    const char *service;
    const char *node, *instance; /* That very instance, healthy or not; or NULL for any. */
    const char *origin;          /* With `instance`: its tunnel_origin_of(). */
    const char *port_name;       /* NULL or empty for the default port. */
};

/* The peer that a hub relayed it from, or "". Two of a hub's peers may use one node name and ID. */
const char *tunnel_origin_of(const struct instance *instance);

/* Sets the options that a flow's socket needs. Accepted sockets inherit them from their listener.
 * Closing such a socket resets it. */
void tunnel_tune_socket(int fd);
/* Takes a non-blocking socket from a tuned listener, and carries it or resets it. The target is
 * copied. */
void tunnels_carry(struct tunnels *tunnels, int fd, const struct tunnel_target *target);

/* Whether a flow to that import would be tried now; if not, why, and what to do. It sends nothing.
 * Only the leader knows whether there is a link, so a follower leaves that out. */
MUST_USE bool tunnels_can_reach(struct tunnels *tunnels, const char *peer, const char *service,
                                const char *port_name, struct error *err);
/* Likewise, on the leader, for a flow of that peer's to what we export or relay. */
MUST_USE bool tunnels_can_serve(struct tunnels *tunnels, const char *peer, const char *service,
                                struct error *err);

/* No flow is ever connected to the address that this listening socket is bound to, until it is
 * released, before it is closed. `what` is a literal, such as "a listener". */
void tunnels_guard_socket(struct tunnels *tunnels, int fd, const char *what);
void tunnels_release_socket(struct tunnels *tunnels, int fd);
