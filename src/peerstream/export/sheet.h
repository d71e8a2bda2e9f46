/* How one peer stands with the feeds of one shelf, as a bit for each. A feed that is granted, not
 * due and without an item is one that the peer holds as it is now. So a peer that keeps up costs
 * about two bytes a service, and a change to many services is noted a shelf at a time. */
#pragma once

#include "peerstream/export/offer.h"

/* What the peer last acknowledged of a feed that is due. Zero when unknown. */
struct arrears {
    uint64_t version; /* Of the feed. */
    uint64_t index;   /* Of the db. */
};

struct sheet {
    struct sheaf *sheaf;
    struct shelf *shelf;
    struct sheet *prev, *next;             /* Of that shelf. */
    struct sheet *prev_ready, *next_ready; /* Set while ready_count is. */
    uint64_t granted;
    uint64_t leaving;        /* No longer granted, and the peer has yet to confirm that. */
    uint64_t due;            /* To be sent, or if it is leaving, its removal. */
    uint64_t sent;           /* Awaiting an answer, and so not to be sent again yet. */
    struct arrears *arrears; /* For each slot; only while `lone` does not do. */
    struct arrears lone;     /* Mostly just one feed is due. */
    struct item *items;
    uint8_t ready_count, last_slot, lone_slot;
};

/* All the sheets of one peer. Zeroed means empty. */
struct sheaf {
    struct map sheets;   /* By their shelves' keys. */
    struct sheet *ready; /* Those with something that is due and not sent. */
    size_t ready_count;  /* Of such feeds. */
    size_t feed_count;   /* Granted or leaving. */
};

/* NULL unless the feed is granted or leaving. */
struct sheet *sheaf_find(const struct sheaf *sheaf, const struct feed *feed);
/* Counts the peer among the feed's followers. The caller makes it granted or leaving. */
NEVER_NULL struct sheet *sheaf_follow(struct sheaf *sheaf, struct feed *feed);
/* Clears all its bits. It has no item. May free the sheet and the feed. */
void sheet_forget(struct sheet *sheet, struct offer *offer, struct feed *feed);

/* Makes it due, whether or not it was. Call sheet_recount() after this, and after any change to
 * `due` or `sent`. */
void sheet_owe(struct sheet *sheet, const struct feed *feed, struct arrears arrears);
void sheet_recount(struct sheet *sheet);
/* Of a feed that is due. */
struct arrears sheet_arrears(const struct sheet *sheet, const struct feed *feed);

/* Of those that are ready, of which there is one, the feed whose turn it is. */
NEVER_NULL struct feed *sheaf_take_turn(struct sheaf *sheaf, struct sheet **sheet);
