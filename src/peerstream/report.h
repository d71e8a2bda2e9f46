/* What peerings tell the operator. Where `done` is taken, the answer comes from the leader, which
 * holds the streams; it is called once, maybe before the function returns. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/peerstream.h"

/* One peering as GET /v1/peering/NAME shows it, or all of them, sorted by name. Beside Consul's
 * fields each has Role ("acceptor" or "dialer") and Settings (as in admin.h, less ClientCA, plus
 * HasClientCA). StreamStatus has ImportedServices, ExportedServices, LastHeartbeat, LastReceive,
 * LastSend, MutualTLS, Extension, Address, LastError, NextRetry, ConnectedSince, StaleSince,
 * Unacknowledged, Rejected, PeerVersion, LastRefused {Time, Source, Reason} and Replaced.
 * `brief` leaves out certificates and gives ImportedCount and ExportedCount for the two lists.
 * Without a leader they answer from this member's records. */
void peering_read(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg);
void peering_list(struct peerstream *ps, bool brief, cluster_answer_fn *done, void *arg);

struct page_query {
    const char *search; /* Part of a name, a state, an address or an error, in any letter case. */
    const char *state;  /* As in State; empty for any. */
    uint64_t offset, limit;
};

/* {"Rows": some of the brief peerings that match, those that need attention first; "Total": how
 * many match; "States": how many of all peerings are in each}. Only the rows are rendered. */
void peering_page(struct peerstream *ps, const struct page_query *query, cluster_answer_fn *done,
                  void *arg);

/* The db index of the last change to any peering's record. */
uint64_t peering_index(const struct peerstream *ps);

/* GET /v1/exported-services: [{"Service": NAME, "Consumers": {"Peers": [...]}}], patterns
 * resolved. A new reference. */
json_t *peering_exported_services(const struct peerstream *ps);

/* {"Service", "Peer", "Export": {"OK": bool, "Reason": text}, "Import": {"OK", "Reason"}} */
void peering_explain(struct peerstream *ps, const char *name, const char *service,
                     cluster_answer_fn *done, void *arg);

/* {"Name", "OK": bool, "Steps": [{"Step", "Address", "OK": bool, "Detail"}]}, where Step is
 * "resolve", "connect", "tls", "authentication" or "sync". A live stream is left alone. */
void peering_diagnose(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg);

/* The token's public fields, never its secret: {"PeerID", "Datacenter", "ServerName",
 * "ServerAddresses", "ManualServerAddresses", "CA": [PEM], "HasSecret"}. Needs no gateway. */
MUST_USE json_t *peering_inspect_token(const char *token, struct error *err);

/* This member's own figures, for metrics. Counters run from the start of the process. */
struct peering_figures {
    const char *name, *state;
    int64_t heartbeat_age_ms; /* Since the last one received; -1 without a stream. */
    int64_t stale_ms;         /* How long its imports have been without a link; 0 if it has none. */
    size_t backlog_bytes, pending_resources, imported_instances;
    uint64_t bytes_sent, bytes_received, nacks_sent, nacks_received, streams;
    uint64_t acks_received, ack_time_total_ms;
};

void peering_each(const struct peerstream *ps,
                  void (*visit)(void *arg, const struct peering_figures *figures), void *arg);
