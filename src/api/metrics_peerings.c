#include "api/metrics_peerings.h"

#include "peerstream/report.h"

/* Each is given for each peer, with "peer_" before its name. */
enum figure {
    STATE,
    HEARTBEAT_AGE,
    STALE_TIME,
    /* These are given for all peers together too. */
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

static const struct {
    const char *name, *type, *help;
} families[FIGURE_COUNT] = {
    [STATE] = { "state", "gauge", "1 for the state that it is in." },
    [HEARTBEAT_AGE] = { "heartbeat_age_seconds", "gauge",
                        "Time since its last heartbeat, while it has a stream." },
    [STALE_TIME] = { "stale_seconds", "gauge", "Time that its imports have been without a link." },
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

struct peer_sample {
    const char *name, *state;
    double values[FIGURE_COUNT]; /* One below zero is left out. */
};

struct peering_metrics {
    struct arena arena;
    bool per_peer;
    struct peer_sample **peers;
    size_t peer_count;
    size_t in_state[ARRAY_LEN(states)];
    double sums[FIGURE_COUNT], highest[FIGURE_COUNT];

    bool has_put_totals;
    enum figure next_figure; /* The format wants the lines of a family together. */
    size_t next_peer;
    const char *family_name;
};

static void collect_peer(void *arg, const struct peering_figures *peer)
{
    struct peering_metrics *metrics = arg;
    struct arena *arena = &metrics->arena;
    struct peer_sample sample = { .values = {
                                      [STATE] = 1,
                                      [HEARTBEAT_AGE] = metric_seconds(peer->heartbeat_age_ms),
                                      [STALE_TIME] = metric_seconds(peer->stale_ms),
                                      [BACKLOG] = (double)peer->backlog_bytes,
                                      [PENDING] = (double)peer->pending_resources,
                                      [IMPORTED] = (double)peer->imported_instances,
                                      [SENT] = (double)peer->bytes_sent,
                                      [RECEIVED] = (double)peer->bytes_received,
                                      [NACKS_SENT] = (double)peer->nacks_sent,
                                      [NACKS_RECEIVED] = (double)peer->nacks_received,
                                      [STREAMS] = (double)peer->streams,
                                      [ACKS] = (double)peer->acks_received,
                                      [ACK_TIME] = metric_seconds((int64_t)peer->ack_time_total_ms),
                                  } };

    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        metrics->in_state[i] += streq(states[i], peer->state);
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        metrics->sums[i] += sample.values[i];
        metrics->highest[i] = MAX(metrics->highest[i], sample.values[i]);
    }
    if (!metrics->per_peer)
        return;
    sample.name = arena_strdup(arena, peer->name);
    sample.state = arena_strdup(arena, peer->state);
    metrics->peers = arena_grow(arena, metrics->peers, metrics->peer_count, sizeof(void *));
    metrics->peers[metrics->peer_count++] = arena_copy(arena, &sample, sizeof(sample));
}

struct peering_metrics *peering_metrics_new(const struct peerstream *peerstream, bool per_peer)
{
    struct peering_metrics *metrics = NEW(struct peering_metrics);

    metrics->per_peer = per_peer;
    peering_each(peerstream, collect_peer, metrics);
    return metrics;
}

void peering_metrics_free(struct peering_metrics *metrics)
{
    if (metrics != NULL)
        arena_fini(&metrics->arena);
    free(metrics);
}

static void put_totals(const struct peering_metrics *metrics, struct buffer *out)
{
    metric_family(out, "peerings", "gauge", "Peerings in each state.");
    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        metric_sample(out, "peerings", LABELS("state", states[i]), (double)metrics->in_state[i]);
    metric_gauge(out, "oldest_heartbeat_age_seconds", "The highest heartbeat age of any stream.",
                 metrics->highest[HEARTBEAT_AGE]);
    metric_gauge(out, "oldest_stale_seconds",
                 "The longest time that any peer's imports have been without a link.",
                 metrics->highest[STALE_TIME]);
    for (size_t i = BACKLOG; i < FIGURE_COUNT; i++) {
        metric_family(out, families[i].name, families[i].type, families[i].help);
        metric_sample(out, families[i].name, NULL, metrics->sums[i]);
    }
}

static void put_next_peer(struct peering_metrics *metrics, struct buffer *out)
{
    const struct peer_sample *peer = metrics->peers[metrics->next_peer];
    enum figure figure = metrics->next_figure;

    if (metrics->next_peer == 0) {
        metrics->family_name = arena_printf(&metrics->arena, "peer_%s", families[figure].name);
        metric_family(out, metrics->family_name, families[figure].type, families[figure].help);
    }
    if (figure == STATE)
        metric_sample(out, metrics->family_name, LABELS("peer", peer->name, "state", peer->state),
                      1);
    else if (peer->values[figure] >= 0)
        metric_sample(out, metrics->family_name, LABELS("peer", peer->name), peer->values[figure]);
    if (++metrics->next_peer == metrics->peer_count) {
        metrics->next_peer = 0;
        metrics->next_figure++;
    }
}

bool peering_metrics_put_some(struct peering_metrics *metrics, struct buffer *out)
{
    if (metrics->has_put_totals)
        put_next_peer(metrics, out);
    else
        put_totals(metrics, out);
    metrics->has_put_totals = true;
    return metrics->peer_count > 0 && metrics->next_figure < FIGURE_COUNT;
}
