/* One peering: its record, and what this process knows of its link. */
#pragma once

#include "base/map.h"
#include "net/backoff.h"
#include "peering_records.pb-c.h"
#include "peerstream/link.h"
#include "peerstream/links/state.h"
#include "peerstream/peerstream.h"
#include "store/db.h"

#define PEERING_TABLE "peering"

enum peering_state {
    PEERING_PENDING,
    PEERING_ESTABLISHING,
    PEERING_ACTIVE,
    PEERING_FAILING,
    PEERING_TERMINATED,
};

/* The last attempt that an acceptor turned away. */
struct turned_away {
    int64_t time; /* Wall clock. */
    char *source, *reason;
};

/* It lives as long as its record. Whatever outlasts a commit holds its ID instead. */
struct peering {
    struct peerstream *ps;
    const struct record *record;   /* NULL once removed, and while `serve --peer` only tries. */
    const Stored__Peering *stored; /* The record's message; it always has settings. */
    char *name;
    uint64_t admission; /* See struct peering_terms. */

    struct stream *stream;
    struct ledger *ledger; /* The stream's. */
    struct dialer *dialer;
    int64_t next_round; /* Of dialing, by clock_now(). Zero unless it is pausing. */
    struct link_state link_state;

    char *peer_version;
    struct turned_away refused;
    struct map rejected_imports; /* Our reason, for some of what we NACKed on this stream. */
    int64_t last_heartbeat, last_receive, last_send; /* Zero for never. */
    uint64_t streams;
    struct traffic traffic;

    /* For links/saver.c. */
    struct timer *timer; /* NULL unless it waits for a time. */
    struct backoff save_backoff;
    bool saving;

    /* For registry.c. */
    uint64_t term;
    struct peering *next_unsettled;
    const Stored__Peering *before;
    bool unsettled;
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

static inline bool peering_is_linked(const struct peering *peering)
{
    return peering->link_state.phase != LINK_DOWN;
}

/* Nobody has used a token of this acceptor since it was made or revoked. */
bool peering_is_unpaired(const struct peering *peering);
/* The date at which an unpaired peering's token runs out, or zero. */
int64_t peering_token_expiry(const struct peering *peering);
bool peering_token_has_expired(const struct peering *peering);

enum peering_state peering_state(const struct peering *peering);
const char *peering_state_name(enum peering_state state);

/* Why a peering that is not ACTIVE is not, and what to do. Borrowed until the loop goes on. */
const char *peering_trouble(const struct peering *peering);

/* The date since which a peering that has had a link has none, or zero. */
int64_t peering_unlinked_at(const struct peering *peering);

/* Logs it, and keeps it for the operator. `peering` may be NULL. */
void peering_note_refusal(struct peering *peering, const char *source, const char *reason);

MUST_USE bool peering_name_check(const char *name, struct error *err);
/* By name all but the tombstones, and those by ID. */
const struct map *peerings_by_name(const struct peerstream *ps);
const struct map *peering_tombstones(const struct peerstream *ps);
/* NULL unless a peering has this name. */
struct peering *peering_find(const struct peerstream *ps, const char *name);
/* The live dialing peering that its acceptor knows by this ID, or NULL. */
struct peering *peering_dialing_as(const struct peerstream *ps, const char *peer_id);
/* In any state of life, or NULL. */
struct peering *peering_with_id(const struct peerstream *ps, const char *id);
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
/* The same for a write that the peer has asked for from `address`, as the audit trail will say. */
void peering_submit_for_peer(struct peerstream *ps, const char *name, const char *item,
                             const char *address, const struct write_ops *ops, void *arg);
/* What that does around its write, for one of another scope. */
struct actor *peering_enter_peer(const char *name, const char *address);
void peering_leave_peer(struct actor *outer);

/* A new record, or a copy of the present one, to change and then put. It lives in the batch. */
NEVER_NULL Stored__Peering *peering_draft(struct batch *batch, const char *name);
NEVER_NULL Stored__Peering *peering_draft_accepting(struct batch *batch, const char *name);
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
