/* Peerings, as the rest of the gateway sees them. */
#pragma once

#include "base/error.h"

struct batch;
struct catalog;
struct cluster;
struct db;
struct grpc_server;
struct peerstream;

struct peerstream_options {
    int64_t heartbeat_interval_ms, heartbeat_timeout_ms;
    bool require_mtls;
    size_t max_message;
    size_t max_import_count; /* Instances, or services, from one peer. */
    size_t max_import_bytes;
    size_t max_peerings;
};

/* Call it after catalog_new(), and before the db is opened and the cluster started. It adds its
 * methods to `server`, and streams while this gateway leads. The options are copied. */
NEVER_NULL struct peerstream *peerstream_new(const struct peerstream_options *options,
                                             struct db *db, struct catalog *catalog,
                                             struct cluster *cluster, struct grpc_server *server);

/* Ends every stream, without Terminated, and fails whatever was waiting for a peer. Call it first
 * when shutting down, and peerstream_free() after db_close() and grpc_server_free(). */
void peerstream_stop(struct peerstream *ps);
void peerstream_free(struct peerstream *ps);

/* A peer's name, or a prefix of one, and "*". */
MUST_USE bool peering_pattern_check(const char *pattern, struct error *err);

/* `changed` hears, on every member, that a peering's record was written or removed, that its stream
 * came or went, or that the lead has moved. It hears nothing after peerstream_stop(). */
void peering_watch(struct peerstream *ps, void (*changed)(void *arg, const char *name), void *arg);

/* Pairs in the background until it works, and does nothing once `name` is paired by this token.
 * Fails only for a bad name or a malformed token. */
MUST_USE bool peerstream_keep_paired(struct peerstream *ps, const char *name, const char *token,
                                     struct error *err);

/* For a write that replaces imports behind the streams' backs, as a restore does: once it is
 * applied, every stream starts afresh. Call it after the write's other actions. */
void peerstream_stage_resync(struct batch *batch);
