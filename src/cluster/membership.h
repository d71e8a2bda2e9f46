/* A gateway's life in a cluster on etcd: it leads or follows as the election goes. */
#pragma once

#include "cluster/leader_link.h"
#include "cluster/private.h"

struct membership;

/* Leaves *membership NULL if neither the options nor the data folder call for one. */
MUST_USE bool membership_new(struct cluster *cluster, struct membership **membership,
                             struct error *err);
MUST_USE bool membership_start(struct membership *membership,
                               void (*fatal)(void *arg, const struct error *err), void *arg,
                               struct error *err);
void membership_stop(struct membership *membership);
void membership_free(struct membership *membership); /* After db_close(). Accepts NULL. */
MUST_USE bool membership_reload(struct membership *membership, struct error *err);

/* A review of the cluster begins with the first, and if that is true, reads the state below, tells
 * the watchers, and ends with the second. So the watchers know before any write is affected. */
bool membership_begin_review(struct membership *membership);
void membership_end_review(struct membership *membership);

/* NULL while none is known. */
const char *membership_leader_id(const struct membership *membership);
bool membership_is_present(const struct membership *membership, const char *id);
bool membership_has_stopped(const struct membership *membership, const char *id);
int64_t membership_last_contact(const struct membership *membership);
/* NULL until it has founded or joined a cluster, in this run or an earlier one. */
const Stored__Credentials *membership_credentials(const struct membership *membership);

/* For the leader. `done` is called when another member is known to lead, or after a short wait.
 * Fails if no other member could. */
MUST_USE bool membership_step_down(struct membership *membership, void (*done)(void *arg),
                                   void *arg, struct error *err);
/* As cluster_hand_over(). */
void membership_leave(struct membership *membership, void (*done)(void *arg), void *arg);
