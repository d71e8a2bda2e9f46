/* A host's addresses as text, for evhttp, which makes its own connections and would try only one.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct lookup;

/* One or more IP addresses, ending with NULL; or else NULL and an error. */
typedef void lookup_done_fn(void *arg, const char *const *ips, const struct error *err);

/* `done` is called once, maybe before this returns, with addresses that are in `arena`. Until then
 * *slot holds the lookup. */
void lookup_start(struct lookup **slot, const char *host, struct arena *arena, lookup_done_fn *done,
                  void *arg);
void lookup_cancel(struct lookup *lookup); /* Accepts NULL. */
