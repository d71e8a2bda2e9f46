/* Who leads and who is a member. A lone gateway is a cluster of one that always leads. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct cluster;

struct member {
    const char *node;
    const char *address; /* Advertised: where its peering port can be dialled. */
};

/* Its records are loaded and the authority exists, so it can serve reads. */
bool cluster_is_ready(const struct cluster *cluster);
/* Ready, elected, and caught up to its election. */
bool cluster_is_leader(const struct cluster *cluster);
/* The leader's advertised address, or "" while none is known. */
const char *cluster_leader_address(const struct cluster *cluster);

/* Borrowed until the next change. The members are in a stable order. */
const struct member *cluster_self(const struct cluster *cluster);
const struct member *cluster_members(const struct cluster *cluster, size_t *count);
const char *cluster_datacenter(const struct cluster *cluster);
struct authority *cluster_authority(const struct cluster *cluster);

/* `changed` is called from the loop, with the records settled, after any of the above changed, the
 * authority's roots included, and once when the cluster becomes ready. Watchers are added before
 * the cluster starts, and are not called after it has stopped. */
void cluster_watch(struct cluster *cluster, void (*changed)(void *arg), void *arg);

/* Some things only the leader knows, such as the state of a stream. Any member can ask for them. */
struct question;

/* Answers now or later, once, with cluster_answer(). The request is borrowed for the call. */
typedef void cluster_question_fn(void *arg, const json_t *request, struct question *question);
/* Exactly one of `answer` and `err` is set, and is borrowed for the call. */
typedef void cluster_answer_fn(void *arg, json_t *answer, const struct error *err);

void cluster_on_question(struct cluster *cluster, const char *topic, cluster_question_fn *handle,
                         void *arg);
/* Takes `answer`, or passes on `err` if that is NULL. */
void cluster_answer(struct question *question, json_t *answer, const struct error *err);
/* Takes `request`. `done` is called once, maybe before this returns; with ERR_UNAVAILABLE if no
 * leader answers in time. */
void cluster_ask(struct cluster *cluster, const char *topic, json_t *request,
                 cluster_answer_fn *done, void *arg);
