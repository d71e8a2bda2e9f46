/* The object behind `ps`. Only a file that keeps a part of it includes this; the others have
 * surroundings.h and peering.h. */
#pragma once

#include "peerstream/export/exporter.h"
#include "peerstream/peering.h"
#include "peerstream/surroundings.h"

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
    bool has_been_ready;

    struct map by_id;      /* Every peering, tombstones too. */
    struct map by_name;    /* All but tombstones. */
    struct map tombstones; /* By ID. */
    struct map by_peer_id; /* Dialing peerings that are live, by the acceptor's ID for them. */
    size_t creating;       /* Peerings in batches that are not applied yet. */

    struct exporter exporter;
    struct registry *registry;
    struct stream_queue *stream_queue;
    struct hangups *hangups;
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
