/* What a run does with its peers. */
#pragma once

#include "bench/trial.h"

struct scenario {
    const char *name;
    bool (*run)(struct trial *trial, struct error *err);
};

/* Every run starts with it. */
extern const struct scenario scenario_connect;

/* One of those that a user may name, or NULL. */
const struct scenario *scenario_find(const char *name);
