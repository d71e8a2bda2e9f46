/* Who gets which service, and who may reach it, by the exports entry and every part. Any member can
 * answer, at a cost that does not grow with the exports. An origin is the peer that a service is
 * relayed from, or NULL for our own. Everything is borrowed until the next commit. */
#pragma once

#include "catalog/catalog.h"
#include "catalog/exports.h"

/* What one peer gets under one name. Ours wins over a relayed one, and then the first origin by
 * name that has an instance that may leave. Nothing goes back to where it came from. */
struct permit {
    const char *name;              /* As it is spelt for the peer. */
    const char *origin;            /* Without a service, this may be a pattern. */
    const struct service *service; /* NULL if it is exported by name, and has none to give. */
    bool tunnel, proxy_protocol;   /* By any grant that covers that very service. */
};

/* False if the peer gets nothing of that name. The answer can change only with an observer's
 * grant_changed or service_changed. Of a relayed service, only instances for which
 * instance_may_leave() holds are seen or reached. */
MUST_USE bool catalog_permit(const struct catalog *catalog, const char *peer, const char *name,
                             struct permit *permit);
/* An origin whose service the peer is granted, but whose instances may not leave; or NULL. */
const char *catalog_spent_origin(const struct catalog *catalog, const char *peer, const char *name);

/* Whether EVERY_SERVICE covers it: it is no proxy or gateway, nor `consul`. Accepts NULL. */
bool service_is_plain(const struct service *service);
/* The site that our peer has it from, or NULL. It lasts as instance_service() does. */
const char *instance_relayed_from(const struct instance *instance);
/* False if it was relayed to us, and so has made its one hop. */
bool instance_may_leave(const struct instance *instance);

/* In a relayed instance's metadata: the peer that its hub has it from. */
#define ORIGIN_META_KEY "peerstream-origin"

/* Visits once each consumer, as it was written, that gets this service. A pattern counts unless
 * peers match it and none of them gets it. */
void catalog_each_consumer(const struct catalog *catalog, const char *origin, const char *name,
                           void (*visit)(void *arg, const char *consumer, bool tunnel), void *arg);

/* Both are sorted and end with NULL, and the caller frees the array. The first has the peers that
 * get a service of this name, with those that are named before they exist. The second has, in lower
 * case, every name that some peer may get. */
NEVER_NULL const char **catalog_recipients(const struct catalog *catalog, const char *name);
NEVER_NULL const char **catalog_candidates(const struct catalog *catalog);

/* Visits each grant whose consumer is this peer or matches it. */
void catalog_each_grant_to(const struct catalog *catalog, const char *peer,
                           void (*visit)(void *arg, const struct grant *grant), void *arg);
/* Visits each consumer that is granted `service`, a name or EVERY_SERVICE, from this origin. */
void catalog_each_grantee(const struct catalog *catalog, const char *origin, const char *service,
                          void (*visit)(void *arg, const char *consumer), void *arg);
/* Whether any grant passes on what this peer exports to us. */
bool catalog_relays(const struct catalog *catalog, const char *peer);

/* The records of the parts, by owner. Each holds a Stored__Exports. */
const struct map *catalog_exports_parts(const struct catalog *catalog);
