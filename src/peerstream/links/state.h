/* What this process knows of a peering's link. Only link_state_change() writes it, so no path can
 * change a link and forget to log, store or announce that. */
#pragma once

#include "base/error.h"

struct peering;

enum link_phase {
    LINK_DOWN,
    LINK_UP,      /* It has a stream, on which the peer has answered. */
    LINK_STALLED, /* The same, but the peer acknowledges nothing. */
};

#define DROPS_OF_A_FLAP 3

/* All but `replaced` goes back only to the last LINK_RESET. */
struct link_state {
    enum link_phase phase;
    bool has_been_up;
    int64_t up_since;         /* By clock_now(). */
    int64_t lost_at;          /* Wall clock. Zero while there is a link, and on a follower. */
    char *error;              /* Why it is not up, or NULL. */
    char *good_address;       /* Where a dialer last got through. */
    const char *tunnels_lack; /* Why its last stream had no tunnels; NULL if it had. */
    uint64_t failed_rounds, replaced;
    int64_t drops[DROPS_OF_A_FLAP]; /* When it last broke or was replaced, the latest first. */
    char *last_drop;
};

enum link_event_kind {
    LINK_CAME_UP,
    LINK_BEGAN_STALLING,
    LINK_STOPPED_STALLING,
    LINK_BROKE,
    LINK_REDIRECTED,     /* The peer's lead has moved. */
    LINK_REPLACED,       /* By a newer stream. */
    LINK_CLOSED,         /* On an operator's word, at either end, or as this member steps down. */
    LINK_NOT_REACHED,    /* A round of dialing has failed. */
    LINK_RESET,          /* What was known no longer counts, as under new credentials. */
    LINK_RECORD_WRITTEN, /* Or removed. */
};

struct link_event {
    enum link_event_kind kind;
    const char *cause; /* Of a stall, an end or a failed round. */

    /* For LINK_CAME_UP. */
    const char *address, *tunnels_lack;
    bool mutual;
};

void link_state_change(struct peering *peering, const struct link_event *event);
void link_state_fini(struct link_state *state);

/* Whether it already has this error, so that it would be no news. */
bool link_state_has_error(const struct link_state *state, const char *text);
/* Fails, with the story, if a link that is up keeps breaking and has not yet outlasted that. */
MUST_USE bool link_state_check_steady(const struct link_state *state, struct error *err);
