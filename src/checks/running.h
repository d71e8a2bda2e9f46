/* The clocks and probes of one check, for as long as its probe's definition stays the same. */
#pragma once

#include "checks/prober.h"
#include "checks/results.h"

struct running_check;

/* What the checks of one node share. */
struct checked_node {
    char *name;
    bool is_own;
    bool is_run; /* By this member. Otherwise its checks are stopped. */
    const struct catalog *catalog;
    struct prober *prober;
    struct results *results;
    struct map checks; /* By ID. */
};

/* It starts out stopped. Free it before its record goes or loses its probe, or at that notice. */
NEVER_NULL struct running_check *running_check_new(struct checked_node *node,
                                                   const Stored__Check *stored);
void running_check_free(void *value);
bool running_check_is_for(const struct running_check *check, const Stored__Probe *probe);

void running_check_start(struct running_check *check);
void running_check_stop(struct running_check *check);

/* For one that is started. The first hears that its record has changed; see runner.h for the
 * others.
 */
void running_check_follow(struct running_check *check, const Stored__Check *stored);
void running_check_restart(struct running_check *check);
void running_check_renew(struct running_check *check);
