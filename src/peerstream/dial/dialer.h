/* Keeps a dialing peering linked: rounds through its addresses, with pauses between them. For a
 * tombstone it dials only until the peer has been told. */
#pragma once

#include "net/backoff.h"
#include "peerstream/dial/connector.h"

struct dialer {
    struct peering *peering;
    struct timer *timer;
    int64_t next_round; /* Zero unless it is pausing. */
    uint64_t failed_rounds;
    struct backoff failures, redirects;
    struct dial_memory memory;
    char *hint; /* From a leader that stepped down. */

    /* During a round. */
    struct route route;
    struct connector *connector;
    struct grpc_call *farewell;
};

/* These set and clear peering->dialer. Free it before closing the stream. Accepts NULL. */
void dialer_start(struct peering *peering);
void dialer_free(struct dialer *dialer);

/* Ends a pause early. */
void dialer_hurry(struct dialer *dialer);
/* Gives up a tombstone's round, and pauses. */
void dialer_postpone(struct dialer *dialer, int64_t delay);

/* From its stream. `acked` says whether the peer ever acknowledged anything on it. */
void dialer_stream_linked(struct dialer *dialer);
void dialer_stream_ended(struct dialer *dialer, const struct grpc_status *status, bool acked);
