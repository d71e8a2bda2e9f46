/* What the parts of this folder are given, and how they find a peering. A part that needs no more
 * than peering.h offers does not include this, and each keeps its own state to itself. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/export/exporter.h"
#include "peerstream/peering.h"

/* Work in progress that waits for a peer, and that shutting down must end. */
struct peering_errand {
    struct peering_errand *next;
    void (*abandon)(struct peering_errand *errand); /* Ends it now, or leaves that to db_close(). */
};

struct peerstream {
    struct peerstream_options options;
    struct db *db;
    struct catalog *catalog;
    struct cluster *cluster;
    bool leading; /* And not stopped: only then are there streams. */
    bool stopped;
    bool has_been_ready;

    struct map by_id;      /* Every peering, tombstones too. */
    struct map by_name;    /* All but tombstones. */
    struct map tombstones; /* By ID. */
    struct map by_peer_id; /* Dialing peerings that are live, by the acceptor's ID for them. */
    size_t creating;       /* Peerings in batches that are not applied yet. */

    struct exporter exporter;
    struct registry *registry;
    struct stream_queue *stream_queue;
    struct last_alive *last_alive;
    struct follower_notices *notices;
    struct enrolments *enrolments;
    struct caller *enrolling; /* The first is being written, and the others wait. */
    struct map peer_flags;    /* By name. */
    struct peering_errand *errands;
    struct timer *chores;

    struct peering_watcher *watchers;
    const struct tunnel_hooks *tunnel_hooks; /* NULL if this gateway offers no tunnels. */
    bool (*diagnose_tunnels)(void *arg, const char *peer, struct error *finding);
    void *tunnel_arg, *diagnose_arg;
};

static inline struct tls_identity *own_identity(const struct peerstream *ps)
{
    return authority_identity(cluster_authority(ps->cluster));
}

/* Every member's address, as tokens and address updates list them. */
NEVER_NULL char **own_addresses(const struct peerstream *ps, struct arena *arena, size_t *count);

extern const struct error shutting_down;
