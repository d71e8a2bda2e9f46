/* Reads that take `index` and `wait`, and so may be parked until what they show has changed. */
#pragma once

#include "catalog/watch.h"
#include "http/request.h"

/* What a read shows. Its strings must last as long as the request. */
struct interest {
    struct topic topics[2];
    size_t topic_count;
    const char *peering; /* NULL, one peering's name, or EVERY_PEERING. */
    bool streams;        /* It shows their links, beside their records. */
};

#define EVERY_PEERING ""

/* Applies `stale`, `consistent`, `index` and `wait`. Unless it refuses the request or the client
 * leaves, it then sets X-Consul-Index and calls `answer`, which replies. */
void blocking_read(struct request *request, struct interest interest,
                   void (*answer)(struct request *request, void *arg), void *arg);

/* For an `answer`: a reference to what `render` returns. Queries with one URL that wake together
 * share one body, so `render` runs for only the first. */
NEVER_NULL struct blob *blocking_shared_body(struct request *request,
                                             struct blob *(*render)(void *arg), void *arg);

/* The rest is for the server. */
struct parked;
struct parking;

NEVER_NULL struct parking *parking_new(struct http_server *server);
void parking_free(struct parking *parking); /* After the connections. */
size_t parking_count(const struct parking *parking);
/* Its client has gone. Frees the request. */
void parked_abandon(struct parked *parked);
