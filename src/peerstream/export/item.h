/* The state of each resource in a ledger. A service has an item only while it awaits an answer or
 * was rejected; otherwise its bits say all. */
#pragma once

#include "peerstream/export/ledger.h"

enum item_state {
    ITEM_CURRENT,  /* The peer has it. */
    ITEM_QUEUED,   /* To be sent. */
    ITEM_SENT,     /* Awaiting its ACK. */
    ITEM_REJECTED, /* NACKed, and awaiting its retry. */
    ITEM_HELD,     /* Too large for this peer, until it changes. */
};

struct item {
    struct item *prev, *next; /* In the ledger's list for its state. */
    struct sheet *sheet;      /* These three are a service's. */
    struct feed *feed;
    struct item *next_on_sheet;
    uint64_t nonce;
    uint64_t sent_index, acked_index; /* Of the db. */
    int64_t time;                     /* When it was sent, or will be retried. */
    char *rejection;                  /* Until it is next ACKed. */
    uint32_t size;
    uint8_t type, state, failures;
    bool is_delta;
    bool changed; /* Since it was sent. A service is due instead. */
};

const char *item_name(const struct item *item);
void item_enter(struct ledger *ledger, struct item *item, enum item_state state);
void item_clear_rejection(struct item *item);
/* A resource other than a service has changed. Accepts NULL. */
void item_touch(struct ledger *ledger, struct item *item);

/* May return NULL. */
struct item *sheet_item(const struct sheet *sheet, const struct feed *feed);
NEVER_NULL struct item *service_item_obtain(struct sheet *sheet, struct feed *feed);
void service_item_free(struct ledger *ledger, struct item *item); /* Accepts NULL. */

/* Without a list, a service goes away by a DELETE. */
bool ledger_removes_by_delete(const struct ledger *ledger);
/* Whether its leaving takes a Response of its own: that DELETE, or for a sidecar an empty UPSERT,
 * since a list keeps NAME-sidecar-proxy as long as it has NAME. */
bool ledger_sends_removal(const struct ledger *ledger, const struct feed *feed);
/* The peer has acknowledged that Response. May free the sheet and the feed. */
void ledger_confirm_removal(struct ledger *ledger, struct sheet *sheet, struct feed *feed);
/* The feed that is granted or leaving under this very spelling, or NULL. */
struct feed *ledger_find(const struct ledger *ledger, const char *name, struct sheet **sheet);
/* From now on the peer gets this feed under that name, in any spelling, or with NULL nothing. */
void ledger_assign(struct ledger *ledger, const char *name, struct feed *feed);
/* The peer may hold a service of this feed's name from an earlier stream. */
void ledger_add_leftover(struct ledger *ledger, struct feed *feed);
/* Drops a service, whatever its state. May free the sheet and the feed. */
void ledger_forget(struct ledger *ledger, struct sheet *sheet, struct feed *feed);
/* These feeds of its shelf have just published a version. */
void sheet_touch(struct sheet *sheet, uint64_t changed);

static inline struct ledger *ledger_of(const struct sheet *sheet)
{
    return CONTAINER_OF(sheet->sheaf, struct ledger, services);
}
