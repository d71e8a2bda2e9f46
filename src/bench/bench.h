/* A load generator that holds real peerings against a hub. It uses only Consul's HTTP API and
 * wire, and counts only what it has verified. */
#pragma once

#include "client/client.h"

struct bench_shape {
    size_t services, instances; /* Instances in each service. */
};

struct bench_options {
    struct client_options api;
    char *const *scenarios; /* Run in this order on the same peers. Ends with NULL. */
    size_t peers;
    struct bench_shape exported, imported; /* As the hub sees them. */
    bool client_certificates;
    size_t rounds, stuck_peers;
    int64_t heartbeat_interval_ms; /* The hub's. */
    int64_t duration_ms;           /* Of counting heartbeats. */
    int64_t patience_ms;           /* A step that gets no further for this long has failed. */
    const char *pid; /* NULL, the hub's process ID, or "@" and a file that holds it. */
    /* Called when a step begins, some ten times a second while it lasts, and with NULL after it. */
    void (*progress)(const char *step, size_t done, size_t total);
};

bool bench_has_scenario(const char *name);

/* Sets the hub up, runs the scenarios and removes what it made, also after SIGINT, SIGTERM or
 * SIGHUP. Appends an object to the array `results` for connecting, and for each scenario that
 * ran; docs/performance.md lists their fields. Fails if anything was lost or left behind. */
MUST_USE bool bench_run(const struct bench_options *options, json_t *results, struct error *err);
