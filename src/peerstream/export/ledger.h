/* What one peer is owed. It holds no encoded data, only how the peer differs from the offer, so a
 * slow peer costs the same however many changes pass. What is sent is always taken from the present
 * state, and a resource has at most one Response unanswered. */
#pragma once

#include "peerstream/export/sheet.h"
#include "peerstream/link.h"

/* Consul takes no larger message, and without the extension we must assume a Consul. */
#define LARGEST_PLAIN_MESSAGE (8 * MIB)

enum resume_step {
    RESUME_DONE,
    RESUME_AWAITS_SUMMARY,
    RESUME_HAS_SUMMARY, /* And awaits its reviews. */
    RESUME_AWAITS_INVENTORY,
};

struct ledger {
    struct offer *offer;
    struct link *link;
    const char *peer;

    struct sheaf services;
    size_t export_count, peak_export_count;
    struct item *singles[RESOURCE_SERVICE]; /* By type; NULL until subscribed to. */
    bool wants_services;

    struct reviewer *reviewer;
    struct review *reviews; /* Still to be done. */
    size_t review_backlog;  /* Bytes that changes have added to them since it last caught up. */
    struct ledger *prev_waiting, *next_waiting;
    bool has_begun;    /* Its first review. */
    bool holds_strays; /* Its inventory named a service that it does not get. */
    enum resume_step resume;
    struct digest summary;
    /* A draft peer has no list to prune by, so it is sent services only while their names
     * are on disk: while these two are equal. */
    uint64_t names_version, names_saved;

    struct item *queued_singles, *sent, *rejected;
    size_t queued_count; /* As of its last run. */
    size_t sent_count, sent_bytes;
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

/* What it is granted is up to date. Until then neither services nor their list are sent. */
static inline bool ledger_is_reviewed(const struct ledger *ledger)
{
    return ledger->has_begun && ledger->reviews == NULL;
}

/* Whether ledger_run() would send more, were there room. */
bool ledger_has_work(const struct ledger *ledger);
/* The peer has acknowledged all that it is owed; or at least our present roots. */
bool ledger_is_settled(const struct ledger *ledger);
bool ledger_has_delivered_roots(const struct ledger *ledger);

/* The peer has left far more removals unconfirmed than it ever had services. */
bool ledger_is_clogged(const struct ledger *ledger);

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
