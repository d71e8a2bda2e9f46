/* The state that this folder's files share. Nothing outside it includes this. */
#pragma once

#include "cluster/cluster.h"
#include "peering_records.pb-c.h"
#include "peerstream/export/exporter.h"
#include "peerstream/peerstream.h"

/* Work in progress that waits for a peer, and that shutting down must end. */
struct errand {
    struct errand *next;
    void (*abandon)(struct errand *errand); /* Ends it now, or leaves that to db_close(). */
};

struct peering_watcher {
    struct peering_watcher *next;
    void (*changed)(void *arg, const char *name);
    void *arg;
};

struct peerstream {
    struct peerstream_options options;
    struct db *db;
    struct catalog *catalog;
    struct cluster *cluster;
    bool leading; /* And not stopped: only then are there streams. */
    bool stopped;

    struct map by_id;          /* Every peering, tombstones too. */
    struct map by_name;        /* All but tombstones. */
    struct map tombstones;     /* By ID. */
    struct map by_peer_id;     /* Dialing peerings that are live, by the acceptor's ID for them. */
    struct peering *unsettled; /* Written by the commit that is being applied. */
    bool new_epoch;            /* That commit is a restore. */
    uint64_t index;            /* Of the last commit that wrote a peering. */
    size_t creating;           /* Peerings in batches that are not applied yet. */
    uint64_t admissions;       /* The last of peering->admission. */
    struct peering_watcher *watchers;
    const struct tunnel_hooks *tunnel_hooks; /* NULL if this gateway offers no tunnels. */
    bool (*diagnose_tunnels)(void *arg, const char *peer, struct error *finding);
    void *tunnel_arg, *diagnose_arg;

    struct exporter exporter;
    struct stream *runnable;
    struct timer *runner, *chores;
    struct pulse {
        struct timer *timer;
        int64_t last, due;
    } pulse;
    struct bulletin {
        struct timer *timer;
        struct map names; /* For the next one. */
        bool about_all, writing;
        const Stored__Bulletin *unread; /* In the commit that is being applied. */
        uint64_t last_read;             /* The index of the one that it replaced. */
    } bulletin;
    struct errand *errands;
    struct enrolment *enrolments;
};

static inline struct tls_identity *own_identity(const struct peerstream *ps)
{
    return authority_identity(cluster_authority(ps->cluster));
}

/* Every member's address, as tokens and address updates list them. */
NEVER_NULL char **own_addresses(const struct peerstream *ps, struct arena *arena, size_t *count);

extern const struct error shutting_down;
