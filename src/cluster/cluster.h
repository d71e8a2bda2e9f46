/* Who leads and who is a member. A lone gateway is a cluster of one that always leads. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "cluster/authority.h"
#include "store/etcd_options.h"

struct auth;
struct catalog;
struct cluster;
struct grpc_server;

/* The strings must outlive the cluster. */
struct cluster_options {
    const char *data_dir;
    const char *datacenter, *node;      /* NULL for the one that the data folder remembers. */
    const char *advertise;              /* HOST:PORT */
    struct authority_options authority; /* Its datacenter is filled in from the above. */
    /* With neither endpoints nor a token it runs alone, unless its data folder is a member's. */
    struct etcd_options etcd;
    const char *join_token;
};

/* Locks the data folder and creates the authority. Call it after catalog_new(). */
MUST_USE struct cluster *cluster_new(const struct cluster_options *options, struct db *db,
                                     struct catalog *catalog, struct error *err);

/* Lets each know whose nodes are the other's: members', and node tokens'. It is borrowed. */
void cluster_share_nodes(struct cluster *cluster, struct auth *auth);

/* Call it once every table is added: it opens the db. A lone gateway's records are loaded when it
 * returns. `fatal` is called from the loop, at most once, if this gateway cannot go on: its token
 * was refused, say, or it was removed. */
MUST_USE bool cluster_start(struct cluster *cluster, struct grpc_server *server,
                            void (*fatal)(void *arg, const struct error *err), void *arg,
                            struct error *err);

/* The first step of shutting down, while the loop still runs: passes the lead to another member, so
 * that streams end with a redirect. `done` is called within a second, maybe before this returns. */
void cluster_hand_over(struct cluster *cluster, void (*done)(void *arg), void *arg);
/* Before db_close(). Fails whatever waits for another member. */
void cluster_stop(struct cluster *cluster);
/* After db_close(), grpc_server_free(), and the modules that use the authority. Accepts NULL. */
void cluster_free(struct cluster *cluster);

/* Rereads the certificate files of the authority and for etcd. On failure the old ones stay. */
MUST_USE bool cluster_reload(struct cluster *cluster, struct error *err);

struct member {
    const char *node;
    const char *address; /* Advertised: where its peering port can be dialled. */
    const char *id;      /* Never reused. Empty for a lone gateway. */
    bool alive, leads;   /* As far as this member knows. */
    bool stopped;        /* It is not alive, and said so itself as it left. */
};

/* Its records are loaded and the authority exists, so it can serve reads. */
bool cluster_is_ready(const struct cluster *cluster);
/* Ready, elected, and caught up to its election. */
bool cluster_is_leader(const struct cluster *cluster);
/* The leader's advertised address, or "" while none is known. */
const char *cluster_leader_address(const struct cluster *cluster);
/* How long ago this member last knew its records to be current, in milliseconds. 0 on the leader.
 */
int64_t cluster_last_contact(const struct cluster *cluster);

/* Borrowed until the next change. The members are in a stable order. */
const struct member *cluster_self(const struct cluster *cluster);
const struct member *cluster_members(const struct cluster *cluster, size_t *count);
const char *cluster_datacenter(const struct cluster *cluster);
/* Whether a member has that name, in any letter case. The first argument is the cluster. */
bool cluster_has_node(void *cluster, const char *node);
/* The name that this gateway's node had before `--node` changed it, or NULL. It is remembered,
 * across restarts too, until what was registered under it has moved. */
const char *cluster_former_node(const struct cluster *cluster);
void cluster_forget_former_node(struct cluster *cluster);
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
