/* The HTTP API's listener. */
#pragma once

#include "api/api.h"

struct api_options {
    const char *address;
    const struct access *access; /* Borrowed, and read at each request. */
    struct tls_identity *tls;    /* Borrowed. NULL for plain HTTP. */
    size_t max_blocking;         /* Queries parked at once. */
    bool peer_metrics;           /* /metrics has series for each peer. */
};

struct api_server;

/* Listens at once, and answers 503 until the cluster is ready. Refuses an address off loopback
 * unless there are tokens. Both structs are copied. Errors name --http. */
MUST_USE struct api_server *api_server_new(const struct api_options *options, const struct api *api,
                                           struct error *err);

/* Closes every connection. Call it after peerstream_stop() and db_close(), and before the parts in
 * `api` are freed. Accepts NULL. */
void api_server_free(struct api_server *server);

int api_server_socket(const struct api_server *server); /* The listening one. */
