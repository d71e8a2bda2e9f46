/* The peers of a run. Each dials the hub as a Consul would, ACKs what it is sent, and answers every
 * heartbeat with one of its own, so that it keeps whatever pace the hub has. */
#pragma once

#include "bench/run.h"
#include "bench/samples.h"
#include "bench/workload.h"
#include "grpc/channel.h"
#include "peerstream/token.h"

/* What the peers have seen since fleet_reset_tally(). */
struct fleet_tally {
    /* From `began_us` until a peer is current or a service is ACKed. Zero stops the clock. */
    int64_t began_us, last_us;
    struct samples latency;
    size_t services, service_bytes; /* Received. */
    size_t acks;
    size_t lost_streams, failed_dials;
    size_t heartbeats, missed_heartbeats;
    struct samples gaps; /* Between one peer's heartbeats. */
};

struct fleet {
    struct run *run;
    struct workload workload;
    struct peer *peers;
    size_t count;
    size_t current; /* Peers that hold every service at its present version. */
    size_t beating; /* Peers that have had a heartbeat since fleet_forget_heartbeats(). */
    bool redials;   /* Whether a peer that has lost its stream comes back by itself. */
    size_t next_to_dial;
    struct fleet_tally tally;
    struct error trouble; /* The latest thing that went wrong for a peer, if its kind is set. */

    /* All peers share these. */
    struct arena arena;
    struct token hub; /* The first token. */
    struct grpc_channel_options channel;
    struct blob *trust_bundle, *empty_list;
};

MUST_USE bool fleet_init(struct fleet *fleet, struct run *run, struct error *err);
void fleet_fini(struct fleet *fleet); /* Also after fleet_init() failed. */

MUST_USE bool fleet_give_token(struct fleet *fleet, size_t peer, const char *text,
                               struct error *err);

/* Has every peer dial, with no more than `at_once` on their way at a time. */
void fleet_dial(struct fleet *fleet, size_t at_once);
void fleet_hang_up(struct fleet *fleet);

/* The next version of the service is awaited from now on. Returns what workload_change() does. */
size_t fleet_expect_change(struct fleet *fleet, size_t service);
/* Has the first `count` peers stop reading, or go on. */
void fleet_stall(struct fleet *fleet, size_t count, bool stalled);

/* Has one peer export all of `services`, with its list first. The clock starts once all is
 * encoded, and the tally counts the ACKs for the services. */
void fleet_export(struct fleet *fleet, size_t peer, const struct workload *services);

void fleet_reset_tally(struct fleet *fleet);
void fleet_forget_heartbeats(struct fleet *fleet);
/* Adds to the tally the heartbeats that are overdue now. */
void fleet_count_overdue(struct fleet *fleet);
