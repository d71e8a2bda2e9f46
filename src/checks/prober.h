/* Takes turns for probes, so that any number of checks use a bounded number of sockets. */
#pragma once

#include "checks/probe.h"

/* Embed it, zeroed but for the callbacks. */
struct probe_turn {
    /* Calls probe_start() with prober_on_done() and this turn. */
    struct probe *(*start)(struct probe_turn *turn);
    void (*done)(struct probe_turn *turn, enum health result, const char *output);

    struct prober *prober;
    struct probe *probe;
    int64_t since; /* When it began to wait, or to probe. */
    struct probe_turn *prev, *next;
};

NEVER_NULL struct prober *prober_new(void);
void prober_free(struct prober *prober); /* Once no turn is left. */

/* The turn is neither waiting nor probing. */
void prober_enqueue(struct prober *prober, struct probe_turn *turn);
/* Whatever state the turn is in. No callback comes. */
void prober_cancel(struct probe_turn *turn);

probe_done_fn prober_on_done;
