/* Finds the socket addresses of a host as any other program would, but off the loop. A lookup that
 * hangs holds up neither those of other names nor the end of the process. */
#pragma once

#include <netdb.h>

#include "base/error.h"

#define LOOKUP_MAX_THREADS 128

struct lookup;

/* Exactly one of `found` and `err` is set. `found` lasts until the lookup is freed. */
typedef void lookup_done_fn(void *arg, const struct addrinfo *found, const struct error *err);

/* `done` is called once, from the loop, unless the lookup is freed first. There is no time limit
 * but the resolver's own. An IP address is taken as it is, with no resolver. */
NEVER_NULL struct lookup *lookup_start(const char *host, uint16_t port, lookup_done_fn *done,
                                       void *arg);
/* Accepts NULL, and may be called from `done`. */
void lookup_free(struct lookup *lookup);
