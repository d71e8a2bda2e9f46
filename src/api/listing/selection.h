/* What a catalog or health read asks for: `peer` and `dc` choose the view, the path may name a
 * service or a node, and `tag`, `node-meta`, `passing` and `filter` choose among the rest. */
#pragma once

#include "api/api.h"
#include "api/filter/filter.h"
#include "api/views.h"
#include "catalog/watch.h"

/* It borrows from its request. */
struct asked_listing {
    const struct layout *layout;
    const char *filter_shape;
    struct topic topic; /* Its peer is the view, and its name is from the path. */
    bool passing;
};

struct selection {
    const struct layout *layout;
    struct topic topic;
    bool passing;
    const char **tags, **node_meta; /* Each ends with NULL. */
    struct filter *filter;          /* Or NULL. */
};

/* All is copied into `arena`, so that it can outlast the request. */
void selection_init(struct selection *selection, struct arena *arena, const struct request *request,
                    const struct asked_listing *asked);
/* Equal for two requests that select the same. The caller frees it. */
NEVER_NULL char *selection_key(const struct request *request);

/* By `tag` and `node-meta`, and by what its layout would show of it. */
bool selection_wants(const struct selection *selection, const struct row *row);
