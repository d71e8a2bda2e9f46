/* What the kinds of probe share. A kind starts its work, and sooner or later calls probe_finish().
 * Its `stop` runs afterwards, or at the timeout, and never within one of its own callbacks. */
#pragma once

#include "base/address.h"
#include "checks/probe.h"

#define PROBE_MAX_OUTPUT (4 * KIB)

struct probe {
    const Stored__Probe *definition;
    const char *label;                 /* What the output begins with. */
    void *state;                       /* The kind's. */
    void (*stop)(struct probe *probe); /* Releases what the state holds. May be NULL. */
    struct arena arena;

    bool finished;
    enum health result;
    const char *output;
    struct timer *end;
    probe_done_fn *done;
    void *arg;
};

void probe_start_tcp(struct probe *probe);
void probe_start_http(struct probe *probe);
void probe_start_grpc(struct probe *probe);

int64_t probe_timeout(const struct probe *probe);

/* Only the first call counts. */
void probe_finish(struct probe *probe, enum health result, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Finishes as critical. Where `cause` is a refused certificate, its advice is for a peering, and
 * gives way to a check's. */
void probe_fail_connection(struct probe *probe, const char *cause);

/* What a server's certificate is checked against. Borrowed. */
struct tls_roots *probe_roots(const struct probe *probe);
