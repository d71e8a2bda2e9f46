/* A Kubernetes cluster as a site: its annotated Services are registered and exported, and imports
 * become Services. Only the leader talks to the API server. */
#pragma once

#include "cluster/cluster.h"
#include "kubernetes/server.h"

struct kubernetes;

/* As the flags give them. Each may be NULL, and is copied. */
struct kubernetes_options {
    const char *config;     /* "in-cluster", or the path of a kubeconfig. */
    const char *namespaces; /* "A,B" or "*". */
    const char *import_namespace;
};

/* Before cluster_start(). Without a config it is off, and a lone gateway then removes what it had
 * registered from Kubernetes, of which nothing would keep track. */
MUST_USE struct kubernetes *kubernetes_new(const struct kubernetes_options *options, struct db *db,
                                           struct catalog *catalog, struct cluster *cluster,
                                           struct error *err);
/* After db_close() and cluster_stop(), and before the catalog. Accepts NULL. */
void kubernetes_free(struct kubernetes *kubernetes);

/* The leader's status, as GET /v1/kubernetes gives it. `done` may be called before this returns. */
void kubernetes_ask_status(struct kubernetes *kubernetes, cluster_answer_fn *done, void *arg);

/* This member's own. On a follower, all but the calls are zero. */
struct kubernetes_figures {
    bool is_synced;
    int64_t failing_since_wall_ms; /* Or zero. */
    size_t services, imports, problems;
    uint64_t calls[KUBE_VERBS];
};

/* False if it is off. */
bool kubernetes_figures(const struct kubernetes *kubernetes, struct kubernetes_figures *figures);
