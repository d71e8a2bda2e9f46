#include "peerstream/surroundings.h"

#include <utlist.h>

#include "peerstream/core.h"
#include "peerstream/tunnelling.h"

const struct error shutting_down = { ERR_UNAVAILABLE, "the gateway is shutting down" };

const struct peerstream_options *peerstream_options(const struct peerstream *ps)
{
    return &ps->options;
}

struct db *peerstream_db(const struct peerstream *ps)
{
    return ps->db;
}

struct catalog *peerstream_catalog(const struct peerstream *ps)
{
    return ps->catalog;
}

struct cluster *peerstream_cluster(const struct peerstream *ps)
{
    return ps->cluster;
}

struct exporter *peerstream_exporter(struct peerstream *ps)
{
    return &ps->exporter;
}

bool peerstream_has_stopped(const struct peerstream *ps)
{
    return ps->stopped;
}

bool peerstream_leads(const struct peerstream *ps)
{
    return ps->leading;
}

bool peerstream_has_followers(const struct peerstream *ps)
{
    size_t count;

    cluster_members(ps->cluster, &count);
    return ps->leading && count > 1;
}

char **own_addresses(const struct peerstream *ps, struct arena *arena, size_t *count)
{
    const struct member *members = cluster_members(ps->cluster, count);
    char **addresses = ARENA_ARRAY(arena, char *, *count);

    for (size_t i = 0; i < *count; i++)
        addresses[i] = (char *)members[i].address;
    return addresses;
}

struct tls_identity *own_identity(const struct peerstream *ps)
{
    return authority_identity(cluster_authority(ps->cluster));
}

void peering_watch(struct peerstream *ps, void (*changed)(void *arg, const char *name), void *arg)
{
    struct peering_watcher *watcher = NEW(struct peering_watcher);

    *watcher = (struct peering_watcher){ .changed = changed, .arg = arg };
    LL_APPEND(ps->watchers, watcher);
}

void peerstream_announce(const struct peerstream *ps, const char *name)
{
    const struct peering_watcher *watcher;

    if (ps->stopped)
        return;
    LL_FOREACH(ps->watchers, watcher)
        watcher->changed(watcher->arg, name);
}

void peerstream_offer_tunnels(struct peerstream *ps, const struct tunnel_hooks *hooks, void *arg)
{
    ps->tunnel_hooks = hooks;
    ps->tunnel_arg = arg;
}

void peerstream_diagnose_tunnels(struct peerstream *ps,
                                 bool (*diagnose)(void *arg, const char *peer,
                                                  struct error *finding),
                                 void *arg)
{
    ps->diagnose_tunnels = diagnose;
    ps->diagnose_arg = arg;
}

bool tunnels_are_offered(const struct peerstream *ps)
{
    return ps->tunnel_hooks != NULL;
}

void tunnels_hear_request(const struct peerstream *ps, const char *peer)
{
    ps->tunnel_hooks->connection_requested(ps->tunnel_arg, peer);
}

bool tunnels_pass_diagnosis(const struct peerstream *ps, const char *peer, struct error *finding)
{
    return ps->diagnose_tunnels == NULL || ps->diagnose_tunnels(ps->diagnose_arg, peer, finding);
}

void errand_begin(struct peerstream *ps, struct peering_errand *errand)
{
    LL_PREPEND(ps->errands, errand);
}

void errand_end(struct peerstream *ps, struct peering_errand *errand)
{
    LL_DELETE(ps->errands, errand);
}
