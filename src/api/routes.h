/* The tables of routes, one for each file. Each ends with a zeroed route; router.c lists them. */
#pragma once

#include "api/api.h"

struct route {
    const char *method; /* "GET" serves HEAD too. */
    /* A segment "*" matches any one, and a last segment "**" all the rest, slashes included. A path
     * without wildcards is preferred to one with. */
    const char *path;
    void (*handle)(struct request *request);

    /* Unless one of these is set, GET needs the read token and the other methods the admin's. */
    bool is_public, needs_admin;
    bool for_limited_tokens; /* A write that they may try, since it is judged on its records. */
    bool before_ready;       /* Answers while the cluster is not ready, where others get 503. */
    bool own_only;           /* A GET that refuses another `dc` and any `peer`, as writes do. */
    size_t max_body;         /* If not the usual 4 MiB. */
    /* One of the shapes in views.h, if the handler applies `filter` with request_admits(). Other
     * routes refuse that parameter. */
    const char *filter_shape;
};

extern const struct route agent_routes[];
extern const struct route ca_routes[];
extern const struct route catalog_routes[];
extern const struct route cluster_routes[];
extern const struct route exports_routes[];
extern const struct route health_routes[];
extern const struct route jobs_routes[];
extern const struct route kv_routes[];
extern const struct route metrics_routes[];
extern const struct route peering_routes[];
extern const struct route snapshot_routes[];
extern const struct route status_routes[];
extern const struct route ui_routes[];
extern const struct route tunnels_routes[];
extern const struct route tokens_routes[];
extern const struct route enrolments_routes[];
extern const struct route kubernetes_routes[];
