/* What one peer is owed. It holds no encoded data, only an item for each resource, which says
 * whether the peer has it, so a slow peer costs the same however many changes pass. What is sent is
 * always taken from the present state, and a resource has at most one Response unanswered. */
#pragma once

#include "peerstream/export/offer.h"
#include "peerstream/link.h"

/* Consul takes no larger message, and without the extension we must assume a Consul. */
#define LARGEST_PLAIN_MESSAGE (8 * MIB)

enum item_state {
    ITEM_CURRENT,  /* The peer has it. */
    ITEM_QUEUED,   /* To be sent. */
    ITEM_SENT,     /* Awaiting its ACK. */
    ITEM_REJECTED, /* NACKed, and awaiting its retry. */
    ITEM_HELD,     /* Too large for this peer, until it changes. */
};

struct item {
    struct ledger *ledger;
    struct item *prev, *next; /* In the ledger's list for its state. */
    struct feed *feed;        /* NULL for the other types, and for a service that is leaving. */
    struct item *prev_follower, *next_follower;
    uint64_t nonce;
    uint64_t sent_version, acked_version; /* Of the feed; zero when unknown. */
    uint64_t sent_index, acked_index;     /* Of the db. */
    int64_t time;                         /* When it was sent, or will be retried. */
    char *rejection;                      /* Until it is next ACKed. */
    uint32_t size;
    uint8_t type, state, failures;
    bool changed; /* Since it was sent. */
    bool granted; /* Scratch, for a review. */
    char name[];
};

enum resume_step {
    RESUME_DONE,
    RESUME_AWAITS_SUMMARY,
    RESUME_AWAITS_INVENTORY,
};

struct ledger {
    struct offer *offer;
    struct link *link;
    const char *peer;

    struct map services;                    /* Items by name. */
    struct item *singles[RESOURCE_SERVICE]; /* By type; NULL until subscribed to. */
    bool wants_services;
    bool needs_review;       /* The exports may have changed. */
    bool depends_on_catalog; /* A service that comes or goes may change what it gets. */
    bool holds_strays;       /* Its inventory named a service that it does not get. */
    enum resume_step resume;
    /* A draft peer has no list to prune by, so it is sent services only while the names of the
     * items are on disk: while these two are equal. */
    uint64_t names_version, names_saved;

    struct item *queued, *sent, *rejected;
    size_t queued_count, sent_count, sent_bytes;
    uint64_t last_nonce;
    int64_t next_retry;
    int64_t waiting_since; /* The last progress, while anything is unanswered. */
    bool has_acked;

    struct {
        struct payload *payload;
        size_t next_part;
        uint64_t nonce;
    } sending;
};

/* The arguments are borrowed. */
void ledger_init(struct ledger *ledger, struct offer *offer, struct link *link, const char *peer);
void ledger_fini(struct ledger *ledger);

/* From the peer. */
bool ledger_is_subscribed(const struct ledger *ledger, enum resource_type type);
void ledger_subscribe(struct ledger *ledger, enum resource_type type);
void ledger_answer(struct ledger *ledger, enum resource_type type, const Wire__Request *answer,
                   int64_t now);

/* Sends a bounded share of what is due. Returns when it next needs to run, short of a wake. */
int64_t ledger_run(struct ledger *ledger, int64_t now);

/* Whether ledger_run() would send more, were there room. */
bool ledger_has_work(const struct ledger *ledger);
/* The peer has acknowledged all that it is owed; or at least our present roots. */
bool ledger_is_settled(const struct ledger *ledger);
bool ledger_has_delivered_roots(const struct ledger *ledger);

/* How many services the peer gets. */
size_t ledger_export_count(const struct ledger *ledger);
/* Their names, and perhaps those whose DELETE is not acknowledged yet; sorted and ending with NULL.
 * The caller frees the array. */
NEVER_NULL const char **ledger_names(const struct ledger *ledger, bool with_leaving);
/* Visits each resource that awaits its ACK or was rejected. `rejection` may be NULL. */
void ledger_each_trouble(const struct ledger *ledger,
                         void (*visit)(void *arg, const char *name, bool unacknowledged,
                                       const char *rejection),
                         void *arg);

/* For the files beside this one. */
NEVER_NULL struct item *item_new(struct ledger *ledger, enum resource_type type, const char *name);
/* Points a service's item at another feed, or with NULL starts its removal, which may free it. */
void item_follow(struct item *item, struct feed *feed);
/* Its resource has changed. Accepts NULL. */
void item_touch(struct item *item);
/* The peer turns out to hold this version of its feed already. */
void item_assume(struct item *item, uint64_t version);
