/* What an operator does to a cluster, through any member. Each `done` is called once, maybe before
 * the function returns. A lone gateway refuses all but the list. */
#pragma once

#include "base/clock.h"
#include "cluster/cluster.h"

#define JOIN_TOKEN_USUAL_TTL HOUR

/* [{"ID", "Node", "Address", "Alive", "Leader"}], as a new reference. */
json_t *cluster_list_members(const struct cluster *cluster);

/* Answers {"JoinToken", "Addresses", "ExpiresAt"}. */
void cluster_invite(struct cluster *cluster, int64_t ttl_ms, cluster_answer_fn *done, void *arg);
/* `member` is a node's name or a member's ID. Answers {"ID", "Node", "Address"}. */
void cluster_remove(struct cluster *cluster, const char *member, cluster_answer_fn *done,
                    void *arg);
/* Answers {"Node", "Address"} of the new leader. */
void cluster_step_down(struct cluster *cluster, cluster_answer_fn *done, void *arg);

/* For cluster_new(). */
void cluster_admin_init(struct cluster *cluster);
