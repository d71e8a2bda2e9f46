#include "peerstream/peerstream.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "peerstream/accept/acceptor.h"
#include "peerstream/bulletin.h"
#include "peerstream/dial/enrol.h"
#include "peerstream/pulse.h"
#include "peerstream/registry.h"
#include "peerstream/report/questions.h"
#include "peerstream/stream.h"
#include "peerstream/upkeep.h"

#define CHORES_INTERVAL HOUR
#define ROTATION_POLL 250

const struct error shutting_down = { ERR_UNAVAILABLE, "the gateway is shutting down" };

char **own_addresses(const struct peerstream *ps, struct arena *arena, size_t *count)
{
    const struct member *members = cluster_members(ps->cluster, count);
    char **addresses = ARENA_ARRAY(arena, char *, *count);

    for (size_t i = 0; i < *count; i++)
        addresses[i] = (char *)members[i].address;
    return addresses;
}

static void announce_cluster(struct peerstream *ps)
{
    const struct authority *authority = cluster_authority(ps->cluster);
    Wire__TrustBundle bundle = WIRE__TRUST_BUNDLE__INIT;
    Wire__ServerAddresses list = WIRE__SERVER_ADDRESSES__INIT;
    struct arena arena = { 0 };

    bundle.trust_domain = (char *)authority_trust_domain(authority);
    bundle.roots = (char **)authority_roots(authority, &bundle.n_roots);
    list.addresses = own_addresses(ps, &arena, &list.n_addresses);
    exporter_announce(&ps->exporter, RESOURCE_ROOTS, &bundle);
    exporter_announce(&ps->exporter, RESOURCE_ADDRESSES, &list);
    arena_fini(&arena);
}

/* A token that is still unused holds the old root, and is served by the cross-signed one. */
static bool every_peer_has_our_roots(const struct peerstream *ps)
{
    const struct peering *peering;

    MAP_FOREACH(&ps->by_name, peering) {
        const struct item *roots =
            peering->stream ? peering->stream->session.ledger.singles[RESOURCE_ROOTS] : NULL;
        enum peering_state state = peering_state(peering);

        if (state != PEERING_PENDING && state != PEERING_TERMINATED &&
            (roots == NULL || roots->state != ITEM_CURRENT))
            return false;
    }
    return true;
}

static void do_chores(void *arg)
{
    struct peerstream *ps = arg;
    struct authority *authority = cluster_authority(ps->cluster);
    bool rotating = authority_awaits_peers(authority);

    timer_start(ps->chores, rotating ? ROTATION_POLL : CHORES_INTERVAL);
    if (!rotating)
        upkeep_expire_tombstones(ps);
    else if (every_peer_has_our_roots(ps))
        authority_roots_acknowledged(authority);
}

static void set_leading(struct peerstream *ps, bool leading)
{
    if (leading)
        timer_start(ps->chores, 0);
    else
        timer_stop(ps->chores);
    if (leading == ps->leading)
        return;
    ps->leading = leading;
    registry_follow_leadership(ps);
    enrolments_follow_leadership(ps);
}

static void on_cluster_changed(void *arg)
{
    struct peerstream *ps = arg;

    if (ps->stopped)
        return;
    if (cluster_is_ready(ps->cluster))
        announce_cluster(ps);
    set_leading(ps, cluster_is_leader(ps->cluster));
}

struct peerstream *peerstream_new(const struct peerstream_options *options, struct db *db,
                                  struct catalog *catalog, struct cluster *cluster,
                                  struct grpc_server *server)
{
    struct peerstream *ps = NEW(struct peerstream);

    ps->options = *options;
    ps->db = db;
    ps->catalog = catalog;
    ps->cluster = cluster;
    ps->runner = timer_new(streams_run, ps);
    ps->chores = timer_new(do_chores, ps);
    exporter_init(&ps->exporter, db, catalog, cluster_datacenter(cluster));
    registry_init(ps);
    pulse_init(ps);
    bulletin_init(ps);
    cluster_watch(cluster, on_cluster_changed, ps);
    cluster_on_question(cluster, QUESTION_STATUS, answer_status, ps);
    cluster_on_question(cluster, QUESTION_EXPLAIN, answer_explain, ps);
    cluster_on_question(cluster, QUESTION_DIAGNOSE, answer_diagnose, ps);
    grpc_server_add(server, METHOD_EXCHANGE_SECRET, accept_exchange, ps);
    grpc_server_add(server, METHOD_STREAM_RESOURCES, accept_stream, ps);
    return ps;
}

void peering_watch(struct peerstream *ps, void (*changed)(void *arg, const char *name), void *arg)
{
    struct peering_watcher *watcher = NEW(struct peering_watcher);

    *watcher = (struct peering_watcher){ .changed = changed, .arg = arg };
    LL_APPEND(ps->watchers, watcher);
}

void peerstream_stop(struct peerstream *ps)
{
    struct errand *errand, *next;

    ps->stopped = true;
    set_leading(ps, false);
    LL_FOREACH_SAFE(ps->errands, errand, next)
        errand->abandon(errand);
}

void peerstream_free(struct peerstream *ps)
{
    struct peering_watcher *watcher, *next;

    if (ps == NULL)
        return;
    LL_FOREACH_SAFE(ps->watchers, watcher, next)
        free(watcher);
    enrolments_free(ps);
    bulletin_fini(ps);
    pulse_fini(ps);
    registry_fini(ps);
    exporter_fini(&ps->exporter);
    timer_free(ps->runner);
    timer_free(ps->chores);
    free(ps);
}
