/* What every catalog and health read shares: `peer` and `dc` choose the source; `tag`, `node-meta`,
 * `passing` and `filter` choose within it; and the read may block. */
#pragma once

#include "api/views.h"
#include "catalog/watch.h"
#include "http/request.h"

struct listing {
    struct request *request;
    const struct source *source; /* Never NULL: an unknown peer's is empty. */
    const char *name;            /* From the path, if it has one. */
    struct writer out;

    const char *peer;
    const char **tags, **node_meta; /* Each ends with NULL. */
    bool passing, filtered;
    void (*render)(struct listing *listing);
};

/* Calls `render` to write the reply, when it is due. */
void listing_serve(struct request *request, enum topic_kind kind,
                   void (*render)(struct listing *listing));

/* What the path names, in any letter case, or NULL. */
const struct service *listing_service(const struct listing *listing);
const struct node *listing_node(const struct listing *listing);

/* By `node-meta`. */
bool listing_wants_node(const struct listing *listing, const Wire__Node *node);
/* By `node-meta`, `tag` and `passing`. */
bool listing_wants_instance(const struct listing *listing, const struct instance *instance);
/* By `filter`, of what `write` would write. */
bool listing_admits(const struct listing *listing, write_fn *write, const void *item);

/* Writes the item, if the filter admits it. */
void listing_add(struct listing *listing, const char *key, write_fn *write, const void *item);
/* Adds the wanted instances of a service, which may be NULL, in order. */
void listing_add_instances(struct listing *listing, const struct service *service, write_fn *write);

/* A node's instances by ID, ending with NULL. The caller frees the array. */
NEVER_NULL const struct instance **sorted_instances_of(const struct node *node);
