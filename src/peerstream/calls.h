/* Small things that every kind of peering call needs. */
#pragma once

#include "grpc/call.h"
#include "peerstream/peering.h"

/* What a dialer sends first. Nothing in the draft dialect. */
void send_open(struct grpc_call *call, const struct peering *peering);
void send_in_dialect(struct grpc_call *call, enum dialect dialect, const Wire__Message *message);
/* What ends a call after Terminated. */
extern const struct grpc_status peering_was_deleted;

/* What a peer is told of an error. Our paths and our etcd are none of its business. */
struct grpc_status status_for_peer(const struct error *err);

/* "ADDRESS: cause", as LastError shows it. */
void describe_failure(struct error *cause, const char *address, const struct grpc_status *status);

/* The address in a follower's LeaderAddress, for the caller to free, or NULL. */
char *leader_hint(const struct grpc_status *status);
/* Why this member holds no streams: it is shutting down, or another leads. It borrows `arena`. */
struct grpc_status not_leading(const struct peerstream *ps, struct arena *arena);
