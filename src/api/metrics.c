/* /metrics */
#include "api/metrics.h"

#include <stdio.h>

#include "api/blocking.h"
#include "api/internal.h"
#include "api/listing/edition.h"
#include "api/metrics_peerings.h"
#include "api/tunnel_metrics.h"
#include "base/clock.h"
#include "base/slices.h"
#include "base/turns.h"
#include "cluster/cluster.h"
#include "tls/identity.h"

void metric_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP peerstream_%s %s\n# TYPE peerstream_%s %s\n", name, help, name,
                  type);
}

static void put_escaped(struct buffer *out, const char *value)
{
    for (; *value != '\0'; value++) {
        if (strchr("\\\"\n", *value) != NULL)
            buffer_append(out, "\\", 1);
        buffer_append(out, *value == '\n' ? "n" : value, 1);
    }
}

void metric_sample(struct buffer *out, const char *name, const char *const *labels, double value)
{
    buffer_printf(out, "peerstream_%s", name);
    for (size_t i = 0; labels != NULL && labels[i] != NULL; i += 2) {
        buffer_printf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        put_escaped(out, labels[i + 1]);
        buffer_append(out, "\"", 1);
    }
    buffer_printf(out, "%s %.15g\n", labels ? "}" : "", value);
}

void metric_gauge(struct buffer *out, const char *name, const char *help, double value)
{
    metric_family(out, name, "gauge", help);
    metric_sample(out, name, NULL, value);
}

void metric_counter(struct buffer *out, const char *name, const char *help, double value)
{
    metric_family(out, name, "counter", help);
    metric_sample(out, name, NULL, value);
}

double metric_seconds(int64_t ms)
{
    return (double)ms / SECOND;
}

static void put_loop(struct buffer *out)
{
    const struct turn_histogram *turns = turn_histogram();
    char limit[24];

    metric_family(out, "loop_turn_seconds", "histogram",
                  "Processor time of each turn of the loop, during which all else waits.");
    for (size_t i = 0; i < TURN_BUCKETS; i++) {
        snprintf(limit, sizeof(limit), "%g", (double)turns->limits_us[i] / 1e6);
        metric_sample(out, "loop_turn_seconds_bucket", LABELS("le", limit),
                      (double)turns->within[i]);
    }
    metric_sample(out, "loop_turn_seconds_bucket", LABELS("le", "+Inf"), (double)turns->count);
    metric_sample(out, "loop_turn_seconds_sum", NULL, (double)turns->total_us / 1e6);
    metric_sample(out, "loop_turn_seconds_count", NULL, (double)turns->count);
    metric_counter(out, "loop_slices_total", "Slices of long work that have been run.",
                   (double)slices_run());
    metric_gauge(out, "loop_sliced_work", "Kinds and pieces of long work, awake or asleep.",
                 (double)slices_work_count());
}

static void put_cluster(struct buffer *out, const struct cluster *cluster)
{
    size_t count;
    const struct member *members = cluster_members(cluster, &count);

    metric_gauge(out, "leader", "1 if this member leads.", cluster_is_leader(cluster));
    metric_gauge(out, "leader_known", "1 if this member knows of a leader.",
                 !is_empty(cluster_leader_address(cluster)));
    metric_gauge(out, "members", "Members of the cluster.", (double)count);
    metric_family(out, "member_alive", "gauge", "1 if the member is running.");
    for (size_t i = 0; i < count; i++)
        metric_sample(out, "member_alive", LABELS("node", members[i].node), members[i].alive);
}

static void put_certificates(struct buffer *out, const struct api_server *server)
{
    static const char expiry[] = "certificate_expiry_timestamp_seconds";
    const struct tls_identity *peering = authority_identity(cluster_authority(server->api.cluster));

    metric_family(out, expiry, "gauge", "When the certificate on a listener expires.");
    metric_sample(out, expiry, LABELS("listener", "peering"),
                  metric_seconds(tls_identity_expiry(peering)));
    if (server->options.tls != NULL)
        metric_sample(out, expiry, LABELS("listener", "http"),
                      metric_seconds(tls_identity_expiry(server->options.tls)));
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

static void put_http(struct buffer *out, const struct api_server *server)
{
    static const char *const classes[] = { [2] = "2xx", [3] = "3xx", [4] = "4xx", [5] = "5xx" };
    struct http_figures http = http_server_figures(server->http);

    metric_gauge(out, "http_connections", "Open connections to the HTTP API.",
                 (double)http.connections);
    metric_gauge(out, "http_blocking_queries", "Blocking queries that are waiting.",
                 (double)parking_count(server->parking));
    metric_gauge(out, "http_sliced_replies", "Replies that are being written, but for this one.",
                 (double)http.sliced_replies - 1);
    metric_gauge(out, "http_held_bytes", "Memory of unanswered requests and unread replies.",
                 (double)http.held_bytes);
    metric_family(out, "http_replies_total", "counter", "Replies by status.");
    for (size_t i = 2; i < ARRAY_LEN(classes); i++)
        metric_sample(out, "http_replies_total", LABELS("status", classes[i]),
                      (double)http.replies[i]);
}

static void put_listings(struct buffer *out, const struct editions *editions)
{
    struct edition_figures listings = editions_figures(editions);

    metric_gauge(out, "listings", "Versions of catalog and health reads that are kept for readers.",
                 (double)listings.count);
    metric_gauge(out, "listing_bytes", "Memory of those.", (double)listings.bytes);
    metric_counter(out, "listings_made_total", "Versions made, each for all who asked for it.",
                   (double)listings.made);
    metric_counter(out, "listing_written_bytes_total",
                   "Text made of them. Shared text counts once.", (double)listings.written_bytes);
}

static void put_process(struct buffer *out, const struct api_server *server)
{
    const struct cluster *cluster = server->api.cluster;

    metric_family(out, "info", "gauge", "Always 1; see its labels.");
    metric_sample(out, "info",
                  LABELS("version", PEERSTREAM_VERSION, "datacenter", cluster_datacenter(cluster)),
                  1);
    metric_gauge(out, "ready", "1 once the records are loaded.", cluster_is_ready(cluster));
    put_loop(out);
    put_http(out, server);
    put_listings(out, server->editions);
}

static void put_parts(struct buffer *out, const struct api_server *server)
{
    put_cluster(out, server->api.cluster);
    put_certificates(out, server);
    put_catalog(out, &server->api);
    tunnel_metrics(out, &server->api, server->options.peer_metrics);
    kubernetes_write_metrics(&server->api, out);
}

struct scrape {
    const struct api_server *server;
    struct peering_metrics *peerings;
};

static enum reply_progress write_some(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct scrape *scrape = arg;
    const struct api_server *server = scrape->server;

    if (scrape->peerings != NULL)
        return peering_metrics_put_some(scrape->peerings, &out->text) ? REPLY_MORE : REPLY_END;
    put_process(&out->text, server);
    if (!cluster_is_ready(server->api.cluster))
        return REPLY_END;
    put_parts(&out->text, server);
    scrape->peerings = peering_metrics_new(server->api.peerstream, server->options.peer_metrics);
    return REPLY_MORE;
}

static void end_scrape(void *arg)
{
    const struct scrape *scrape = arg;

    peering_metrics_free(scrape->peerings);
}

static void get_metrics(struct request *request)
{
    static const struct reply_steps steps = { .step = write_some, .free = end_scrape };
    struct scrape *scrape = ARENA_NEW(request_arena(request), struct scrape);

    scrape->server = call_of(request)->server;
    request_reply_sliced(request, "text/plain; version=0.0.4; charset=utf-8", &steps, scrape);
}

const struct route metrics_routes[] = {
    { "GET", "/metrics", get_metrics, .before_ready = true },
    { 0 },
};
