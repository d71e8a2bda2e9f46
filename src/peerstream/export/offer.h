/* The one account of everything that this gateway has for its peers. Feeds stand on shelves, so
 * that a peer needs only a few bits for each: see sheet.h. */
#pragma once

#include "peerstream/export/feed.h"

#define SHELF_SIZE 64

struct shelf {
    struct feed *feeds[SHELF_SIZE];
    uint64_t used;
    uint64_t changed, vanished; /* In the commit that is settling. */
    struct sheet *sheets;       /* Of the peers that have to do with any of its feeds. */
    char key[17];
};

struct offer {
    const struct db *db;
    const struct catalog *catalog;
    const char *datacenter;
    struct map feeds; /* By name in lower case: the first of a list, of all origins and forms. */
    struct map roomy; /* The shelves that are not full, by their keys. */
    uint64_t shelves_made;
    size_t unanswered;                 /* Responses, to all peers together. */
    struct payload *roots, *addresses; /* NULL until the cluster is ready. */
};

/* Everything is borrowed. */
void offer_init(struct offer *offer, const struct db *db, const struct catalog *catalog,
                const char *datacenter);
/* Once it has no sheets. */
void offer_fini(struct offer *offer);

/* The feeds of this name in any letter case, linked by `next`. */
struct feed *offer_namesakes(const struct offer *offer, const char *name);
/* Makes it if there is none. */
NEVER_NULL struct feed *offer_feed(struct offer *offer, const char *origin, const char *name,
                                   enum wire_form form);
/* Frees a feed that has no followers, no change waiting, and no service that is spelt as it is. */
void offer_release(struct offer *offer, struct feed *feed);

static inline uint64_t feed_bit(const struct feed *feed)
{
    return (uint64_t)1 << feed->slot;
}

/* Takes the lowest bit out of *bits, and returns its feed. NULL once there is none. */
struct feed *shelf_next(const struct shelf *shelf, uint64_t *bits);
