#include "api/tunnel_metrics.h"

#include "api/metrics.h"
#include "tunnel/front/front.h"
#include "tunnel/tally.h"

enum tally_figure {
    OPEN,
    FLOWS,
    SENT,
    RECEIVED,
    FAILURES,
    FIGURE_COUNT
};

static const struct {
    const char *name, *peer_name, *type, *help;
} families[FIGURE_COUNT] = {
    [OPEN] = { "tunnel_open_flows", "peer_tunnel_open_flows", "gauge", "Flows that are open." },
    [FLOWS] = { "tunnel_flows_total", "peer_tunnel_flows_total", "counter", "Flows tried." },
    [SENT] = { "tunnel_sent_bytes_total", "peer_tunnel_sent_bytes_total", "counter",
               "Bytes of flows sent to peers." },
    [RECEIVED] = { "tunnel_received_bytes_total", "peer_tunnel_received_bytes_total", "counter",
                   "Bytes of flows received from peers." },
    [FAILURES] = { "tunnel_failures_total", "peer_tunnel_failures_total", "counter",
                   "Flows that were refused or cut." },
};

static double figure_of(const struct tally *tally, enum tally_figure figure)
{
    const uint64_t values[FIGURE_COUNT] = {
        [OPEN] = tally->open,
        [FLOWS] = tally->flows,
        [SENT] = tally->bytes_sent,
        [RECEIVED] = tally->bytes_received,
        [FAILURES] = tally_failures(tally),
    };

    return (double)values[figure];
}

static void put_total(struct buffer *out, enum tally_figure figure, const struct tally *total)
{
    const char *name = families[figure].name;

    metric_family(out, name, families[figure].type, families[figure].help);
    if (figure != FAILURES) {
        metric_sample(out, name, NULL, figure_of(total, figure));
        return;
    }
    /* Every cause is always there, so that its first failure shows as a rise. */
    for (enum flow_cause cause = 0; cause < FLOW_CAUSES; cause++)
        metric_sample(out, name, LABELS("cause", flow_cause_name(cause)),
                      (double)total->failures[cause]);
}

static void put_each(struct buffer *out, enum tally_figure figure,
                     const struct tally *const *tallies)
{
    metric_family(out, families[figure].peer_name, families[figure].type, families[figure].help);
    for (const struct tally *const *at = tallies; *at != NULL; at++)
        metric_sample(out, families[figure].peer_name,
                      LABELS("peer", (*at)->peer, "service", (*at)->service, "direction",
                             tally_direction(*at)),
                      figure_of(*at, figure));
}

static void put_front(struct buffer *out, const struct tunnel_front *front)
{
    const struct listeners *listeners = tunnel_front_listeners(front);
    struct tunnel_port_counts ports = tunnel_front_port_counts(front);

    metric_family(out, "listeners", "gauge", "This member's listeners, by whether they listen.");
    metric_sample(out, "listeners", LABELS("state", "open"),
                  (double)listeners_count(listeners, true));
    metric_sample(out, "listeners", LABELS("state", "failed"),
                  (double)listeners_count(listeners, false));
    metric_gauge(out, "tunnel_ports", "Tunnel ports that are assigned.", (double)ports.assigned);
    metric_gauge(out, "tunnel_ports_awaited", "Instances that wait for a tunnel port.",
                 (double)ports.waiting);
}

void tunnel_metrics(struct buffer *out, const struct api *api, bool per_peer)
{
    const struct tally **tallies = tunnels_tallies(api->tunnels, NULL);
    struct tally total = tunnels_total(api->tunnels);
    struct tunnel_usage usage = tunnels_usage(api->tunnels);

    for (enum tally_figure figure = 0; figure < FIGURE_COUNT; figure++) {
        put_total(out, figure, &total);
        if (per_peer && tallies[0] != NULL)
            put_each(out, figure, tallies);
    }
    free(tallies);
    metric_gauge(out, "tunnel_connections", "Data connections.", (double)usage.connections);
    metric_gauge(out, "tunnel_memory_bytes", "Bytes of flows that wait for a slow reader.",
                 (double)usage.memory);
    put_front(out, api->front);
}
