/* A request's target, split and decoded. Every string in it is valid text. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct param {
    const char *name, *value;
};

struct target {
    const char *path;
    struct param *params;
    size_t param_count;
};

MUST_USE bool target_parse(struct arena *arena, const char *text, struct target *target,
                           struct error *err);
/* The nth value of a parameter, from 0, or NULL. */
const char *target_param(const struct target *target, const char *name, size_t nth);
