/* What the parts of this folder may know of the gateway around them, and tell it. */
#pragma once

#include "base/arena.h"
#include "cluster/cluster.h"
#include "peerstream/peerstream.h"

const struct peerstream_options *peerstream_options(const struct peerstream *ps);
struct db *peerstream_db(const struct peerstream *ps);
struct catalog *peerstream_catalog(const struct peerstream *ps);
struct cluster *peerstream_cluster(const struct peerstream *ps);
struct exporter *peerstream_exporter(struct peerstream *ps);

struct tls_identity *own_identity(const struct peerstream *ps);
/* Every member's address, as tokens and address updates list them. */
NEVER_NULL char **own_addresses(const struct peerstream *ps, struct arena *arena, size_t *count);

/* And has not stopped: only then are there streams. */
bool peerstream_leads(const struct peerstream *ps);
bool peerstream_has_followers(const struct peerstream *ps);
bool peerstream_has_stopped(const struct peerstream *ps);
extern const struct error shutting_down;

/* Tells this member's watchers that a peering's record or state has changed. */
void peerstream_announce(const struct peerstream *ps, const char *name);

/* The hooks of tunnelling.h. */
bool tunnels_are_offered(const struct peerstream *ps);
void tunnels_hear_request(const struct peerstream *ps, const char *peer);
bool tunnels_pass_diagnosis(const struct peerstream *ps, const char *peer, struct error *finding);

/* Work in progress that waits for a peer, and that shutting down must end. */
struct peering_errand {
    struct peering_errand *next;
    void (*abandon)(struct peering_errand *errand); /* Ends it now, or leaves that to db_close(). */
};

void errand_begin(struct peerstream *ps, struct peering_errand *errand);
void errand_end(struct peerstream *ps, struct peering_errand *errand);
