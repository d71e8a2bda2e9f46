/* Finds the socket addresses of a host without blocking, as /etc/hosts and /etc/resolv.conf now
 * stand. */
#pragma once

#include <netdb.h>

#include "base/error.h"

struct lookup;

/* Exactly one of `found` and `err` is set. `found` lasts until the lookup is freed. */
typedef void lookup_done_fn(void *arg, const struct addrinfo *found, const struct error *err);

/* `done` is called once, from the loop, unless the lookup is freed first. An IP address is taken as
 * it is, with no resolver. */
NEVER_NULL struct lookup *lookup_start(const char *host, uint16_t port, lookup_done_fn *done,
                                       void *arg);
/* Accepts NULL, and may be called from `done`. */
void lookup_free(struct lookup *lookup);
