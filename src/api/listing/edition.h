/* An edition is one version of a catalog or health read. All who ask for the same while it is the
 * present one share it: its rows, and as far as memory allows its text too. */
#pragma once

#include "api/listing/selection.h"
#include "http/server.h"

struct editions;

struct edition_figures {
    size_t count, bytes;
    uint64_t made, written_bytes;
};

/* Both are borrowed. It observes the catalog, so nothing may change that once it is freed. */
NEVER_NULL struct editions *editions_new(const struct api *api, struct http_server *http);
void editions_free(struct editions *editions); /* After the connections. */
struct edition_figures editions_figures(const struct editions *editions);

/* Replies with a version that is no older than this call. */
void editions_serve(struct editions *editions, struct request *request,
                    const struct asked_listing *asked);
