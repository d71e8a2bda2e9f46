/* A whole gateway: puts the parts together, runs them, and takes them apart. */
#pragma once

#include "cluster/cluster.h"
#include "config/config.h"
#include "dns/server.h"
#include "kubernetes/kubernetes.h"
#include "peerstream/peerstream.h"
#include "tunnel/front/front.h"
#include "tunnel/tunnels.h"

/* One --peer. */
struct peer_token {
    const char *name;
    const char *token; /* NULL if its file is gone, which is fine once the peering exists. */
    const char *file;
};

/* Everything in it must outlive the gateway. */
struct gateway_options {
    struct cluster_options cluster;
    struct peerstream_options peerstream;
    struct tunnel_options tunnels;
    struct tunnel_front_options front;
    struct kubernetes_options kubernetes;
    struct dns_options dns;              /* Off without an address. */
    const char *listen, *http, *control; /* Only `control` may be NULL. */
    const char *node_address;
    const char *admin_token_file, *read_token_file;
    const char *http_cert, *http_key;
    char *const *failover_peers;
    size_t failover_peer_count;
    size_t max_blocking;
    bool peer_metrics, merge_imports;
    const struct peer_token *peer_tokens;
    size_t peer_token_count;

    /* For SIGHUP: one queues the files in an empty config, and one judges it once it is read. */
    bool (*queue_files)(void *arg, struct config *config, struct error *err);
    bool (*take_settings)(void *arg, const struct config *config, struct error *err);
    void *arg;
};

/* Serves until SIGTERM or SIGINT, or until it cannot go on. Takes what `config` holds. */
MUST_USE bool gateway_run(const struct gateway_options *options, struct config *config,
                          struct error *err);
