/* What a route's handler is given, beside the calls of http/request.h. While it runs, its
 * caller is the present actor. */
#pragma once

#include "base/access.h"
#include "http/request.h"
#include "store/db.h"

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
    struct tunnel_front *front;
    struct kubernetes *kubernetes; /* NULL without --kubernetes. */
    const bool *configured;        /* Whether --config has been applied. NULL counts as true. */
};

const struct api *request_api(const struct request *request);
/* What the route's nth wildcard matched, from 0: decoded, valid text, and never empty. */
const char *request_argument(const struct request *request, size_t nth);
/* `?dc` or `?peer` in lower case, or NULL if it is absent or empty. */
const char *request_place(struct request *request, const char *name);

/* The reply's X-Consul-Index. Without one, a GET's 200 has the db's. */
void request_set_index(struct request *request, uint64_t index);

/* Whether `value` passes the request's `filter`, if it has one. See struct route. */
bool request_admits(const struct request *request, const json_t *value);
/* Fails once that filter has cost too much. The reply must then fail too. */
MUST_USE bool request_check_filter(const struct request *request, struct error *err);
