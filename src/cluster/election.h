/* Who leads and who is present, as etcd has it. Whoever creates the leader key leads; the revision
 * that created it is that leader's term, and the fence of its writes. */
#pragma once

#include "store/etcd/store.h"

struct election;

/* Begins at once, so the store must have been current. `id` is borrowed. `changed` comes from the
 * loop, whenever anything below may have changed. */
NEVER_NULL struct election *election_new(struct etcd *etcd, struct etcd_store *store,
                                         const char *id, void (*changed)(void *arg), void *arg);
void election_free(struct election *election); /* Accepts NULL. */

/* For when the store has changed. */
void election_review(struct election *election);

/* By our own clock the lease still lasts, and the records were current when it was renewed. */
bool election_is_in_touch(const struct election *election);
/* The clock_now() of that renewal. */
int64_t election_last_contact(const struct election *election);

/* The term that this member has won and still holds, or zero. */
int64_t election_own_term(const struct election *election);
/* The office of another member that leads, or NULL if none does, or if we are out of touch. */
const struct office *election_other_leader(const struct election *election);
bool election_is_present(const struct election *election, const char *id);
/* It called election_leave(), and has not been present since. */
bool election_has_stopped(const struct election *election, const char *id);

/* Ends another member's term before its lease does. The fence keeps that safe. */
void election_depose(struct election *election, int64_t term);
/* Gives up the lead, and lets the others go first for a moment. */
void election_resign(struct election *election);
/* Gives up the lead and its presence, for good. */
void election_leave(struct election *election);
bool election_has_left(const struct election *election);
