/* One exportable service, encoded once for all peers that take it in one form. Each instance is a
 * piece, and the pieces are kept in the order in which they last changed, so that a delta costs
 * only what it holds. Nothing is encoded until a peer needs it. */
#pragma once

#include "peerstream/export/entry.h"
#include "peerstream/export/payload.h"

#define FEED_HISTORY 16

struct feed {
    char *origin; /* The peer that it is relayed from; NULL if it is ours. */
    char *name;
    enum wire_form form;
    const struct catalog *catalog;
    const char *datacenter;

    uint64_t version; /* Zero until loaded. */
    bool has_begun;   /* To load. */
    struct map_walk unread;
    struct digest digest;
    size_t size;                         /* Of the plain resource. */
    struct digest history[FEED_HISTORY]; /* Of the last versions, by version. */

    struct map pieces;
    struct piece *by_age; /* Oldest first, with marks for instances that went. */
    struct piece *gone;   /* Only those marks. */
    size_t gone_count;
    uint64_t oldest_base; /* Marks are bounded, so no delta can start before this version. */
    bool edited;          /* Since `version` was published. */

    struct payload *plain, *whole, *delta;
    uint64_t delta_base;

    /* For its users. */
    struct feed *prev, *next; /* Among those of its name. */
    struct shelf *shelf;
    unsigned slot;
    size_t follower_count;
    struct feed *next_touched;
    bool touched;
};

/* The catalog and datacenter are borrowed. */
NEVER_NULL struct feed *feed_new(const struct catalog *catalog, const char *datacenter,
                                 const char *origin, const char *name, enum wire_form form);
void feed_free(struct feed *feed);
bool feed_is_from(const struct feed *feed, const char *origin);

/* Reads one instance from the catalog again. */
void feed_refresh(struct feed *feed, const char *instance_key);
/* Makes what was refreshed the next version. False if nothing that peers see has changed. */
bool feed_publish(struct feed *feed);

/* Encodes a few more instances. True once it has all, which must be so before the functions below
 * are called, or the version, digest or size is read. */
MUST_USE bool feed_load_some(struct feed *feed);
/* The recent version that has this digest, or zero. */
uint64_t feed_version_of(const struct feed *feed, struct digest digest);

/* Both are borrowed until the next call on the feed. */
struct payload *feed_plain(struct feed *feed);
/* What a peer that holds version `base` lacks; the whole service if that is zero or too old. */
struct payload *feed_change(struct feed *feed, uint64_t base);
