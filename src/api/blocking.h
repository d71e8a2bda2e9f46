/* Reads that take `index` and `wait`, and so may be parked until what they show has changed. */
#pragma once

#include "api/api.h"
#include "catalog/watch.h"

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

/* The rest is for the server. */
struct parked;
struct parking;

NEVER_NULL struct parking *parking_new(const struct api *api, size_t limit);
void parking_free(struct parking *parking); /* After the connections. */
size_t parking_count(const struct parking *parking);
/* Replies with the error, which is NULL if the client has gone. */
void parked_end(struct parked *parked, const struct error *err);
