/* A new gateway's side of Join: it tries the token's addresses in turn until a member answers. */
#pragma once

#include "base/error.h"
#include "cluster.pb-c.h"
#include "cluster/cluster.h"

struct joiner;

struct joiner_handler {
    /* The reply is borrowed. If it cannot be kept, the joiner leaves the cluster again, so that no
     * member stays listed that will never come, and then fails. */
    bool (*admitted)(void *arg, const Cluster__JoinReply *reply, struct error *err);
    void (*failed)(void *arg, const struct error *err);
};

/* Fails at once for a token that is malformed or for another datacenter. `self` is borrowed. The
 * handler is called from the loop. */
MUST_USE struct joiner *joiner_new(const char *token, const char *datacenter,
                                   const struct member *self, const struct joiner_handler *handler,
                                   void *arg, struct error *err);
void joiner_free(struct joiner *joiner); /* Not from the handler. Accepts NULL. */
