/* The exports entry, indexed to answer which services one peer gets, and from where. An origin is
 * the peer that a service is relayed from, or NULL for our own. */
#pragma once

#include "catalog/grants.h"

struct rules {
    const struct catalog *catalog;
    struct listed_grant *grants; /* Sorted by consumer, then service. They borrow from the entry. */
    size_t count;
    bool has_consumer_patterns;
    struct map relayed_peers;
};

/* Reads the catalog's present exports. Do it again whenever they change. */
void rules_init(struct rules *rules, const struct catalog *catalog);
void rules_fini(struct rules *rules);

/* Whether `peer` gets `service`. A named export counts even while it has no instances. */
bool rules_choose(const struct rules *rules, const char *peer, const char *service,
                  const char **origin);

typedef void rules_visit_fn(void *arg, const char *service, const char *origin);

/* Visits each service that `peer` gets, some perhaps twice. Returns whether the answer depends on
 * which services exist. */
bool rules_list(const struct rules *rules, const char *peer, rules_visit_fn *visit, void *arg);

/* Visits each consumer, a name or a pattern, whose grants are not the same in both. */
void rules_compare(const struct rules *a, const struct rules *b,
                   void (*differs)(void *arg, const char *consumer), void *arg);
