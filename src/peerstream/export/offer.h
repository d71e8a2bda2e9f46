/* Everything that this gateway has for its peers, shared between them. */
#pragma once

#include "peerstream/export/feed.h"
#include "peerstream/export/rules.h"

struct offer {
    const struct db *db;
    const struct catalog *catalog;
    const char *datacenter;
    struct rules rules;
    struct map feeds;
    struct payload *roots, *addresses; /* NULL until the cluster is ready. */
};

/* Everything is borrowed. */
void offer_init(struct offer *offer, const struct db *db, const struct catalog *catalog,
                const char *datacenter);
void offer_fini(struct offer *offer);

/* NULL if there is none yet. */
struct feed *offer_find(const struct offer *offer, const char *origin, const char *service);
/* Makes it if there is none. */
NEVER_NULL struct feed *offer_feed(struct offer *offer, const char *origin, const char *service);
/* Frees a feed that has no followers, no instances and no change waiting. */
void offer_release(struct offer *offer, struct feed *feed);
