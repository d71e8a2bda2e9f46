#include "tunnel/front/front.h"

#include "base/address.h"
#include "base/log.h"
#include "base/text.h"
#include "peerstream/delivery.h"
#include "peerstream/tunnelling.h"
#include "tunnel/front/findings.h"
#include "tunnel/front/ports.h"
#include "tunnel/tally.h"
#include "tunnel/tunnels.h"

struct tunnel_front {
    const struct peerstream *ps;
    struct tunnels *tunnels;
    struct listeners *listeners;
    struct tunnel_ports *ports;
};

static bool parse_range(const char *text, struct tunnel_front_options *options)
{
    const char *dash = strchr(text, '-');
    char *before = xstrndup(text, strcspn(text, "-"));
    uint64_t first, last;
    bool ok = text_to_uint(before, UINT16_MAX, &first) &&
              text_to_uint(dash ? dash + 1 : text, UINT16_MAX, &last) && first > 0 && first <= last;

    free(before);
    if (ok) {
        options->first_port = (uint16_t)first;
        options->last_port = (uint16_t)last;
    }
    return ok;
}

bool tunnel_front_options_parse(const char *address, const char *ports,
                                struct tunnel_front_options *options, struct error *err)
{
    if (!host_spell_ip(address, options->address) || host_is_wildcard(options->address))
        return failure(err, ERR_INVALID,
                       "--tunnel-address is given out to clients, so it must be one IP address of "
                       "this host, such as 127.0.0.1, and not \"%.80s\"",
                       address);
    return parse_range(ports, options) ||
           failure(err, ERR_INVALID,
                   "--tunnel-ports must be a range within 1-65535, such as 20000-29999, and not "
                   "\"%.80s\"",
                   ports);
}

static bool has_had_flows(const struct tunnels *tunnels, const char *peer)
{
    const struct tally **tallies = tunnels_tallies(tunnels, peer);
    bool any = tallies[0] != NULL;

    free(tallies);
    return any;
}

static bool diagnose(void *arg, const char *peer, struct error *finding)
{
    const struct tunnel_front *front = arg;
    struct peering_terms terms;
    size_t listener_count;

    if (!peering_terms(front->ps, peer, &terms, finding) ||
        !listeners_check_peer(front->listeners, peer, &listener_count, finding))
        return false;
    if (listener_count == 0 && !terms.use_tunnels && !has_had_flows(front->tunnels, peer))
        return true;
    if (terms.use_tunnels && !peering_has_tunnels(front->ps, peer, finding))
        return failure_in(finding, "--use-tunnels has no effect");
    if (!tunnel_ports_check(front->ports, peer, NULL, finding))
        return false;

    /* Any other failure is one service's, and is told without failing the peering. */
    const struct tally *failed = find_recent_failure(front->tunnels, peer, NULL, false, finding);
    return failed == NULL || failed->last_cause != FLOW_NO_LINK || failed->open > 0;
}

static bool explain(void *arg, const char *peer, const char *service, bool inbound,
                    struct error *finding)
{
    const struct tunnel_front *front = arg;
    bool is_open = inbound ? tunnels_can_serve(front->tunnels, peer, service, finding)
                           : tunnels_can_reach(front->tunnels, peer, service, "", finding) &&
                                 tunnel_ports_check(front->ports, peer, service, finding);

    return is_open && find_recent_failure(front->tunnels, peer, service, inbound, finding) == NULL;
}

struct tunnel_front *tunnel_front_new(const struct tunnel_front_options *options, struct db *db,
                                      struct catalog *catalog, struct cluster *cluster,
                                      struct peerstream *ps, struct tunnels *tunnels)
{
    struct tunnel_front *front = NEW(struct tunnel_front);

    front->ps = ps;
    front->tunnels = tunnels;
    front->listeners = listeners_new(db, cluster, tunnels);
    front->ports = tunnel_ports_new(options, db, catalog, cluster, tunnels, front->listeners);
    peerstream_diagnose_tunnels(ps, diagnose, front);
    peerstream_explain_tunnels(ps, explain, front);
    if (!host_is_loopback(options->address))
        log_warn("--tunnel-address %s is not on loopback, so tunnel ports are open to that network",
                 options->address);
    return front;
}

void tunnel_front_free(struct tunnel_front *front)
{
    if (front == NULL)
        return;
    tunnel_ports_free(front->ports);
    listeners_free(front->listeners);
    free(front);
}

struct listeners *tunnel_front_listeners(const struct tunnel_front *front)
{
    return front->listeners;
}

struct tunnel_port_counts tunnel_front_port_counts(const struct tunnel_front *front)
{
    return tunnel_ports_count(front->ports);
}
