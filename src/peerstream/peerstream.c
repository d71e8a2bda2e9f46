#include "peerstream/peerstream.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "peerstream/accept/acceptor.h"
#include "peerstream/core.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/enrolment/table.h"
#include "peerstream/hangups.h"
#include "peerstream/links/follower_notices.h"
#include "peerstream/links/last_alive.h"
#include "peerstream/registry.h"
#include "peerstream/report/leader_topics.h"
#include "peerstream/stream.h"
#include "peerstream/termination.h"

#define CHORES_INTERVAL HOUR
#define ROTATION_POLL 250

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
        if (peering_is_live(peering) && !peering_is_unpaired(peering) &&
            (peering->ledger == NULL || !ledger_has_delivered_roots(peering->ledger)))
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
        termination_expire_tombstones(ps);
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
    if (!ps->has_been_ready) /* No import may be read before its age is known. */
        registry_finish_restarts(ps);
    peer_flags_follow_leadership(ps);
}

static void on_cluster_changed(void *arg)
{
    struct peerstream *ps = arg;

    if (ps->stopped)
        return;
    if (cluster_is_ready(ps->cluster))
        announce_cluster(ps);
    set_leading(ps, cluster_is_leader(ps->cluster));
    ps->has_been_ready |= cluster_is_ready(ps->cluster);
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
    ps->stream_queue = stream_queue_new();
    ps->hangups = hangups_new();
    ps->chores = timer_new(do_chores, ps);
    exporter_init(&ps->exporter, db, catalog, cluster_datacenter(cluster));
    ps->registry = registry_new(ps);
    ps->last_alive = last_alive_new(ps);
    ps->notices = follower_notices_new(ps);
    ps->enrolments = enrolments_new(db);
    cluster_watch(cluster, on_cluster_changed, ps);
    cluster_on_question(cluster, QUESTION_STATUS, answer_status, ps);
    cluster_on_question(cluster, QUESTION_EXPLAIN, answer_explain, ps);
    cluster_on_question(cluster, QUESTION_DIAGNOSE, answer_diagnose, ps);
    grpc_server_add(server, METHOD_EXCHANGE_SECRET, accept_exchange, ps);
    grpc_server_add(server, METHOD_STREAM_RESOURCES, accept_stream, ps);
    return ps;
}

void peerstream_stop(struct peerstream *ps)
{
    struct peering_errand *errand, *next;

    ps->stopped = true;
    set_leading(ps, false);
    registry_finish_restarts(ps);
    hangups_flush(ps->hangups);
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
    peer_flags_free(ps);
    enrolments_free(ps->enrolments);
    follower_notices_free(ps->notices);
    last_alive_free(ps->last_alive);
    registry_free(ps->registry);
    exporter_fini(&ps->exporter);
    hangups_free(ps->hangups);
    stream_queue_free(ps->stream_queue);
    timer_free(ps->chores);
    free(ps);
}
