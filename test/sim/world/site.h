/* A gateway's core, from the store to the streams, on a simulated host. Site N is called "sN". */
#pragma once

#include "../../unit/support/memory_store.h"
#include "catalog/catalog.h"
#include "network.h"
#include "peerstream/admin.h"
#include "timeline.h"

struct site {
    int host;
    char name[16];
    struct peerstream_options options;
    struct memory_disk *disk;

    /* NULL while it is down. */
    struct db *db;
    struct catalog *catalog;
    struct peerstream *ps;

    const char *leader; /* Set to make it a follower that names this address. */
    void (*cluster_changed)(void *arg);
    void *cluster_arg;
    struct map topics;
};

extern struct site sites[HOST_COUNT];
extern const char simulated_root[];

/* Starts the first `count` sites. The tap may be NULL. */
void world_begin(uint64_t seed, int count, network_tap_fn *tap);
void world_end(void);

void site_start(struct site *site);
/* A crash loses the commit in flight, and leaves the peers' ends of its connections open. */
void site_stop(struct site *site, bool crash);
/* NULL makes it lead again. */
void site_follow(struct site *site, const char *leader);

/* Each of these lets time pass until it has its answer. */

/* An instance with `padding` bytes of metadata, in steps of 512. */
bool site_register(struct site *site, const char *service, const char *node, const char *id,
                   enum health health, size_t padding);
bool site_deregister(struct site *site, const char *node, const char *id);
/* For example "web:s1,s2 *@s0:s*": services, each with an optional origin, and their consumers. */
bool site_export(struct site *site, const char *exports);
bool site_write(struct site *site, bool (*prepare)(void *, struct batch *, struct error *),
                void *arg);

/* `extra` is more of the JSON request, or NULL. The token is for the caller to free. */
char *site_token(struct site *site, const char *peer, const char *extra);
bool site_establish(struct site *site, const char *peer, const char *token, const char *extra);
bool site_update(struct site *site, const char *peer, const char *settings);
bool site_delete(struct site *site, const char *peer);
bool sites_pair(struct site *acceptor, struct site *dialer, bool draft);

/* Borrowed until the next call. The state is "" if there is no such peering. */
const json_t *site_stream_status(struct site *site, const char *peer);
const char *site_state(struct site *site, const char *peer);
size_t site_imported(const struct site *site, const char *peer, const char *service);
