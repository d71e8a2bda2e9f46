/* Makes a node's services and checks that come from --config those of one configuration, in the
 * rounds of a write. */
#pragma once

#include "catalog/write.h"
#include "config/config.h"

struct auth;

/* Set the first five, which are borrowed, and zero the rest. It must not move. */
struct wanted {
    const struct catalog *catalog;
    const struct auth *auth;
    const Wire__Node *node;
    const struct config *config;
    bool sweeps; /* Also removes the copies of them that this host has under another name. */

    size_t stage, next;
    struct map
        services;      /* struct registration, by ID. Checks that stand apart are put with them. */
    struct map checks; /* Stored__Check, by ID. */
    struct registration others; /* The node itself, and checks of no service in the config. */
    struct map_walk walk, inner_walk;
    struct arena arena;
};

/* A `prepare`, for a write whose scope is the node, or everything if it sweeps. */
MUST_USE bool wanted_prepare(struct wanted *wanted, struct batch *batch, struct error *err);
void wanted_fini(struct wanted *wanted);
