/* grpc/call.h, channel.h and server.h over links that exist only on the simulated clock. Hosts are
 * numbered, and host N listens on "host-N:1". */
#pragma once

#include "grpc/channel.h"
#include "grpc/server.h"

#define HOST_COUNT 5

/* What lies between two hosts, the same in both directions. */
struct wan {
    int64_t delay;
    size_t window; /* Bytes that cross in one delay. */
    bool blocked;  /* Nothing crosses until this is cleared, and nothing is lost. */
    bool plain;    /* Metadata is dropped, so each end looks like a Consul to the other. */
    size_t bytes;  /* Of messages that have crossed. */
    unsigned dials;
};

enum cut {
    CUT_RESET,     /* Both ends learn of it. */
    CUT_HALF_OPEN, /* Only the first host does. */
    CUT_SILENT,    /* Neither does. */
};

/* Hears every message as it is queued on a StreamResources call, which `call` tells apart. */
typedef void network_tap_fn(int from, int to, unsigned call, struct bytes message);

void network_reset(network_tap_fn *tap);
/* Once every user has let go of its calls. */
void network_fini(void);

struct wan *wan_between(int a, int b);
/* Breaks the connections that exist now. */
void network_cut(int a, int b, enum cut cut);

const char *host_address(int host);
struct tls_identity *host_identity(int host);
struct grpc_server *host_listen(int host);
/* Further dials are refused. */
void host_unlisten(int host);
