/* The HTTP API's listener. A process has one. */
#pragma once

#include "base/access.h"

/* What the routes work on. All of it is borrowed. */
struct api {
    struct db *db;
    struct catalog *catalog;
    struct cluster *cluster;
    struct peerstream *peerstream;
    struct agent *agent;
    struct provisioner *provisioner;
    struct jobs *jobs;
    struct auth *auth;
    struct tunnels *tunnels;
    struct kubernetes *kubernetes; /* NULL without --kubernetes. */
    const bool *configured;        /* Whether --config has been applied. NULL counts as true. */
};

struct http_options {
    const char *address;
    const struct access *access; /* Borrowed, and read at each request. */
    struct tls_identity *tls;    /* Borrowed. NULL for plain HTTP. */
    size_t max_blocking;         /* Queries parked at once. */
    bool peer_metrics;           /* /metrics has series for each peer. */
};

struct http_server;

/* Listens at once, and answers 503 until the cluster is ready. Refuses an address off loopback
 * unless there are tokens. Both structs are copied. */
MUST_USE struct http_server *http_server_new(const struct http_options *options,
                                             const struct api *api, struct error *err);

/* Closes every connection. Call it after peerstream_stop() and db_close(), and before the parts in
 * `api` are freed. Accepts NULL. */
void http_server_free(struct http_server *server);
