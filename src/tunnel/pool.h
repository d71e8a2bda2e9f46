/* Choosing among the healthy instances of a service, by weight, at a cost that hardly grows with
 * their number. */
#pragma once

#include "catalog/catalog.h"

/* Zeroed means empty. */
struct pools {
    struct map by_service;
    struct map shunned; /* By address, oldest first. */
};

/* One that `suits`, or NULL. Borrowed until the next commit. */
const struct instance *pools_pick(struct pools *pools, const struct service *service,
                                  bool (*suits)(void *arg, const struct instance *instance),
                                  void *arg);
/* Call it when any instance of that service changes. `peer` is NULL for our own. */
void pools_forget(struct pools *pools, const char *peer, const char *service);

/* For a while, remembers an address that did not answer, so that it delays no further flow. */
void pools_shun(struct pools *pools, const char *address);
bool pools_shuns(struct pools *pools, const char *address);

void pools_fini(struct pools *pools);
