/* One peering: its record, and what this process knows of its link. */
#pragma once

#include "peering_records.pb-c.h"
#include "peerstream/core.h"

#define PEERING_TABLE "peering"

enum peering_state {
    PEERING_PENDING,
    PEERING_ESTABLISHING,
    PEERING_ACTIVE,
    PEERING_FAILING,
    PEERING_TERMINATED,
};

/* The last attempt that an acceptor turned away. */
struct refusal {
    int64_t time; /* Wall clock. */
    char *source, *reason;
};

/* It lives as long as its record. Whatever outlasts a commit holds its ID instead. */
struct peering {
    struct peerstream *ps;
    const struct record *record;
    const Stored__Peering *stored; /* The record's message; it always has settings. */
    char *name;

    struct stream *stream;
    struct dialer *dialer;
    struct timer *timer; /* Made when first needed: for going stale, and for retrying upkeep. */
    bool saving;

    uint64_t admission;       /* See struct peering_terms. */
    const char *tunnels_lack; /* Why its last stream had no tunnels; NULL if it had. */
    bool has_streamed;
    int64_t link_lost_at; /* Wall clock. Zero while there is a link, and on a follower. */
    char *good_address, *last_error, *peer_version;
    struct refusal refused;
    struct map rejected_imports; /* Our reason, for some of what we NACKed on this stream. */
    int64_t last_heartbeat, last_receive, last_send; /* Zero for never. */
    uint64_t streams, replaced;
    struct traffic traffic;

    /* While a commit is applied. */
    struct peering *next_unsettled;
    const Stored__Peering *before;
    bool unsettled, removed;
};

static inline bool peering_is_live(const struct peering *peering)
{
    return peering->stored->life == STORED__PEERING__LIFE__LIFE_LIVE;
}

static inline bool peering_is_tombstone(const struct peering *peering)
{
    return peering->stored->life == STORED__PEERING__LIFE__LIFE_DELETED;
}

static inline enum dialect peering_dialect(const struct peering *peering)
{
    return peering->stored->settings->draft ? DIALECT_DRAFT : DIALECT_RELEASED;
}

bool peering_requires_mtls(const struct peerstream *ps, const Stored__Settings *settings);

/* It has a stream, on which the peer has answered. */
bool peering_is_linked(const struct peering *peering);
enum peering_state peering_state(const struct peering *peering);
const char *peering_state_name(enum peering_state state);

/* Why a peering that is not ACTIVE is not, and what to do. Borrowed until the loop goes on. */
const char *peering_trouble(const struct peering *peering);

/* The date since which a peering that has had a link has none, or zero. */
int64_t peering_unlinked_at(const struct peering *peering);

/* Tells the watchers that its record or its state has changed. */
void peering_announce(const struct peering *peering);

/* Notes why there is no link. True if that is news, and so worth logging. */
bool peering_set_error(struct peering *peering, const char *text);
/* Logs it, and keeps it for the operator. `peering` may be NULL. */
void peering_note_refusal(struct peering *peering, const char *source, const char *reason);

MUST_USE bool peering_name_check(const char *name, struct error *err);
/* ERR_NOT_FOUND unless a peering has this name. */
MUST_USE struct peering *peering_named(const struct peerstream *ps, const char *name,
                                       struct error *err);
/* The same, and ERR_CONFLICT if the peer has deleted it. */
MUST_USE struct peering *peering_live(const struct peerstream *ps, const char *name,
                                      struct error *err);
/* The accepting peering that a dialer names by this ID, in any state of life, or NULL. */
struct peering *peering_accepted_as(const struct peerstream *ps, const char *id);

/* Writing. A NULL item covers the record and all imports; RECORD_ITEM covers the record alone. */
#define RECORD_ITEM ""

void peering_submit(struct peerstream *ps, const char *name, const char *item,
                    const struct write_ops *ops, void *arg);
/* A new record, or a copy of the present one, to change and then put. It lives in the batch. */
NEVER_NULL Stored__Peering *peering_draft(struct batch *batch, const char *name);
NEVER_NULL Stored__Peering *peering_edit(struct batch *batch, const struct peering *peering);
void peering_put(struct batch *batch, const Stored__Peering *stored);
/* The same after its settings were changed: also removes the imports that they shut out. */
void peering_put_with_settings(struct batch *batch, const struct peerstream *ps,
                               const Stored__Peering *stored);
void peering_remove(struct batch *batch, const struct peering *peering);
void peering_remove_imports(struct batch *batch, const struct peering *peering);

/* For a `prepare` that creates a peering: counts it against the limit until it is released in
 * `done`. `reserved` starts out false. */
MUST_USE bool peering_reserve(struct peerstream *ps, bool *reserved, struct error *err);
void peering_release(struct peerstream *ps, bool reserved);
