/* What peerings tell the operator. Where `done` is taken, the answer comes from the leader, which
 * holds the streams; it is called once, maybe before the function returns. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/peerstream.h"

/* One peering as GET /v1/peering/NAME shows it; status.c has the fields. An attempt of `serve
 * --peer` counts as one. Without a leader the answer is from this member's records. */
void peering_read(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg);

/* All whose names match a pattern, by name and one at a time. `brief` leaves out certificates and
 * gives ImportedCount and ExportedCount for the two lists. The records are those of one moment; a
 * peering that is deleted before its turn has the State "DELETING". */
NEVER_NULL struct peering_listing *peering_listing_new(struct peerstream *ps, const char *pattern,
                                                       bool brief, void (*resume)(void *arg),
                                                       void *arg);
/* A new reference. NULL at the end, or while it waits for the leader, after which `resume` comes.
 */
json_t *peering_listing_next(struct peering_listing *listing, bool *ended);
void peering_listing_free(struct peering_listing *listing);
/* About the bytes that one holds. */
size_t peering_listing_cost(const struct peerstream *ps);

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

/* {"Service", "Peer", "Export": {"OK": bool, "Reason": text}, "Import": {"OK", "Reason"}} */
void peering_explain(struct peerstream *ps, const char *name, const char *service,
                     cluster_answer_fn *done, void *arg);

/* {"Name", "OK": bool, "Steps": [{"Step", "Address", "OK": bool, "Detail"}]}, where Step is
 * "resolve", "connect", "tls", "authentication", "sync", "stability" or "tunnels". A live stream is
 * left alone. */
void peering_diagnose(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg);

/* The token's public fields, never its secret: {"PeerID", "Datacenter", "ServerName",
 * "ServerAddresses", "ManualServerAddresses", "CA": [PEM], "HasSecret"}, and "Enrolment" if it is
 * one's. Needs no gateway. */
MUST_USE json_t *peering_inspect_token(const char *token, struct error *err);

/* This member's own figures, for metrics. Counters run from the start of the process. */
struct peering_figures {
    const char *name, *state;
    bool is_attempt;          /* Of `serve --peer`, and no peering yet. */
    int64_t heartbeat_age_ms; /* Since the last one received; -1 without a stream. */
    int64_t stale_ms;         /* How long its imports have been without a link; 0 if it has none. */
    size_t backlog_bytes, pending_resources, imported_instances;
    uint64_t bytes_sent, bytes_received, nacks_sent, nacks_received, streams;
    uint64_t acks_received, ack_time_total_ms;
};

void peering_each(const struct peerstream *ps,
                  void (*visit)(void *arg, const struct peering_figures *figures), void *arg);
