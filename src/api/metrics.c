/* /metrics, in Prometheus's text format. */
#include "api/metrics.h"

#include "api/blocking.h"
#include "base/clock.h"
#include "cluster/cluster.h"
#include "http/connection.h"
#include "peerstream/report.h"
#include "tls/identity.h"

struct family {
    const char *name, *type, *help;
};

/* Each is given for all peers together, and with "peer_" before its name for each peer. */
enum figure {
    BACKLOG,
    PENDING,
    IMPORTED,
    SENT,
    RECEIVED,
    NACKS_SENT,
    NACKS_RECEIVED,
    STREAMS,
    ACKS,
    ACK_TIME,
    FIGURE_COUNT,
};

static const struct family figure_families[FIGURE_COUNT] = {
    [BACKLOG] = { "backlog_bytes", "gauge", "Bytes queued and not yet sent." },
    [PENDING] = { "pending_resources", "gauge", "Resources not yet sent or not yet ACKed." },
    [IMPORTED] = { "imported_instances", "gauge", "Instances imported." },
    [SENT] = { "sent_bytes_total", "counter", "Bytes of messages sent." },
    [RECEIVED] = { "received_bytes_total", "counter", "Bytes of messages received." },
    [NACKS_SENT] = { "nacks_sent_total", "counter", "Updates that this gateway refused." },
    [NACKS_RECEIVED] = { "nacks_received_total", "counter", "Updates that the peer refused." },
    [STREAMS] = { "streams_total", "counter", "Streams opened." },
    [ACKS] = { "acks_received_total", "counter", "Updates that the peer acknowledged." },
    [ACK_TIME] = { "ack_seconds_total", "counter", "Time from sending those to their ACKs." },
};

static const char *const states[] = { "PENDING", "ESTABLISHING", "ACTIVE", "FAILING",
                                      "TERMINATED" };

/* The format wants the lines of a family together, so each is collected apart. */
struct peer_metrics {
    bool per_peer;
    size_t in_state[ARRAY_LEN(states)];
    double totals[FIGURE_COUNT];
    int64_t oldest_heartbeat_ms;
    struct buffer figure_lines[FIGURE_COUNT], state_lines, heartbeat_lines;
};

static void put_family(struct buffer *out, const char *prefix, struct family family)
{
    buffer_printf(out, "# HELP peerstream_%s%s %s\n# TYPE peerstream_%s%s %s\n", prefix,
                  family.name, family.help, prefix, family.name, family.type);
}

static void put_escaped(struct buffer *out, const char *value)
{
    for (; *value != '\0'; value++) {
        if (strchr("\\\"\n", *value) != NULL)
            buffer_append(out, "\\", 1);
        buffer_append(out, *value == '\n' ? "n" : value, 1);
    }
}

static void put_sample(struct buffer *out, const char *prefix, const char *name,
                       const char *const *labels, double value)
{
    buffer_printf(out, "peerstream_%s%s", prefix, name);
    for (size_t i = 0; labels != NULL && labels[i] != NULL; i += 2) {
        buffer_printf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        put_escaped(out, labels[i + 1]);
        buffer_append(out, "\"", 1);
    }
    buffer_printf(out, "%s %.15g\n", labels ? "}" : "", value);
}

void metric_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    put_family(out, "", (struct family){ name, type, help });
}

void metric_sample(struct buffer *out, const char *name, const char *const *labels, double value)
{
    put_sample(out, "", name, labels, value);
}

void metric_gauge(struct buffer *out, const char *name, const char *help, double value)
{
    put_family(out, "", (struct family){ name, "gauge", help });
    put_sample(out, "", name, NULL, value);
}

static double seconds(int64_t ms)
{
    return (double)ms / SECOND;
}

static void collect_peer(void *arg, const struct peering_figures *peer)
{
    struct peer_metrics *metrics = arg;
    const double values[FIGURE_COUNT] = {
        [BACKLOG] = (double)peer->backlog_bytes,
        [PENDING] = (double)peer->pending_resources,
        [IMPORTED] = (double)peer->imported_instances,
        [SENT] = (double)peer->bytes_sent,
        [RECEIVED] = (double)peer->bytes_received,
        [NACKS_SENT] = (double)peer->nacks_sent,
        [NACKS_RECEIVED] = (double)peer->nacks_received,
        [STREAMS] = (double)peer->streams,
        [ACKS] = (double)peer->acks_received,
        [ACK_TIME] = seconds((int64_t)peer->ack_time_total_ms),
    };

    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        metrics->in_state[i] += streq(states[i], peer->state);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        metrics->totals[i] += values[i];
    metrics->oldest_heartbeat_ms = MAX(metrics->oldest_heartbeat_ms, peer->heartbeat_age_ms);
    if (!metrics->per_peer)
        return;
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        put_sample(&metrics->figure_lines[i], "peer_", figure_families[i].name,
                   LABELS("peer", peer->name), values[i]);
    put_sample(&metrics->state_lines, "peer_", "state",
               LABELS("peer", peer->name, "state", peer->state), 1);
    if (peer->heartbeat_age_ms >= 0)
        put_sample(&metrics->heartbeat_lines, "peer_", "heartbeat_age_seconds",
                   LABELS("peer", peer->name), seconds(peer->heartbeat_age_ms));
}

/* Empties `lines`. */
static void put_peer_family(struct buffer *out, struct family family, struct buffer *lines)
{
    if (lines->len == 0)
        return;
    put_family(out, "peer_", family);
    buffer_append(out, lines->data, lines->len);
    buffer_fini(lines);
}

static void put_peerings(struct buffer *out, const struct http_server *server)
{
    static const struct family state = { "state", "gauge", "1 for the state that it is in." };
    static const struct family heartbeat = {
        "heartbeat_age_seconds", "gauge", "Time since its last heartbeat, while it has a stream."
    };
    struct peer_metrics metrics = { .per_peer = server->options.peer_metrics };

    peering_each(server->api.peerstream, collect_peer, &metrics);
    put_family(out, "", (struct family){ "peerings", "gauge", "Peerings in each state." });
    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        put_sample(out, "", "peerings", LABELS("state", states[i]), (double)metrics.in_state[i]);
    metric_gauge(out, "oldest_heartbeat_age_seconds", "The highest heartbeat age of any stream.",
                 seconds(metrics.oldest_heartbeat_ms));
    put_peer_family(out, state, &metrics.state_lines);
    put_peer_family(out, heartbeat, &metrics.heartbeat_lines);
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        put_family(out, "", figure_families[i]);
        put_sample(out, "", figure_families[i].name, NULL, metrics.totals[i]);
        put_peer_family(out, figure_families[i], &metrics.figure_lines[i]);
    }
}

static void put_cluster(struct buffer *out, const struct cluster *cluster)
{
    size_t count;
    const struct member *members = cluster_members(cluster, &count);

    metric_gauge(out, "leader", "1 if this member leads.", cluster_is_leader(cluster));
    metric_gauge(out, "leader_known", "1 if this member knows of a leader.",
                 !is_empty(cluster_leader_address(cluster)));
    metric_gauge(out, "members", "Members of the cluster.", (double)count);
    put_family(out, "", (struct family){ "member_alive", "gauge", "1 if the member is running." });
    for (size_t i = 0; i < count; i++)
        put_sample(out, "", "member_alive", LABELS("node", members[i].node), members[i].alive);
}

static void put_certificates(struct buffer *out, const struct http_server *server)
{
    static const struct family expiry = { "certificate_expiry_timestamp_seconds", "gauge",
                                          "When the certificate on a listener expires." };
    const struct tls_identity *peering = authority_identity(cluster_authority(server->api.cluster));

    put_family(out, "", expiry);
    put_sample(out, "", expiry.name, LABELS("listener", "peering"),
               seconds(tls_identity_expiry(peering)));
    if (server->options.tls != NULL)
        put_sample(out, "", expiry.name, LABELS("listener", "http"),
                   seconds(tls_identity_expiry(server->options.tls)));
}

static void put_catalog(struct buffer *out, const struct api *api)
{
    const struct source *local = catalog_source(api->catalog, NULL);

    metric_gauge(out, "local_nodes", "Nodes registered here.", (double)map_count(&local->nodes));
    metric_gauge(out, "local_services", "Services registered here.",
                 (double)map_count(&local->services));
    metric_gauge(out, "local_instances", "Instances registered here.",
                 (double)local->instance_count);
    metric_gauge(out, "store_index", "The index of the last commit.", (double)db_index(api->db));
}

static void put_http(struct buffer *out, const struct http_server *server)
{
    static const struct family replies = { "http_replies_total", "counter", "Replies by status." };
    static const char *const classes[] = { [2] = "2xx", [3] = "3xx", [4] = "4xx", [5] = "5xx" };

    metric_gauge(out, "http_connections", "Open connections to the HTTP API.",
                 (double)connections_count(server->connections));
    metric_gauge(out, "http_blocking_queries", "Blocking queries that are waiting.",
                 (double)parking_count(server->parking));
    put_family(out, "", replies);
    for (size_t i = 2; i < ARRAY_LEN(classes); i++)
        put_sample(out, "", replies.name, LABELS("status", classes[i]), (double)server->replies[i]);
}

static void get_metrics(struct request *request)
{
    const struct http_server *server = request->server;
    const struct cluster *cluster = server->api.cluster;
    struct buffer out = { 0 };

    put_family(&out, "", (struct family){ "info", "gauge", "Always 1; see its labels." });
    put_sample(&out, "", "info",
               LABELS("version", PEERSTREAM_VERSION, "datacenter", cluster_datacenter(cluster)), 1);
    metric_gauge(&out, "ready", "1 once the records are loaded.", cluster_is_ready(cluster));
    put_http(&out, server);
    if (cluster_is_ready(cluster)) {
        put_cluster(&out, cluster);
        put_certificates(&out, server);
        put_catalog(&out, &server->api);
        put_peerings(&out, server);
    }
    request_reply(request, STATUS_OK, "text/plain; version=0.0.4; charset=utf-8",
                  buffer_bytes(&out));
    buffer_fini(&out);
}

const struct route metrics_routes[] = {
    { "GET", "/metrics", get_metrics, .before_ready = true },
    { 0 },
};
