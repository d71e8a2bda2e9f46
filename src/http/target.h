/* A request's target: its path and its parameters. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"

struct url_param {
    const char *name, *value; /* Decoded, and valid text. */
};

struct url_target {
    const char *authority; /* HOST[:PORT] if it is in absolute form, or NULL. */
    const char *path;      /* Not decoded, so that %2F separates nothing. */
    struct url_param *params;
    size_t param_count;
};

MUST_USE bool target_parse(struct arena *arena, const char *text, struct url_target *target,
                           struct error *err);
/* Decodes a part of the path into valid text. */
MUST_USE bool target_decode(struct arena *arena, struct bytes part, const char **decoded,
                            struct error *err);
/* The nth value of a parameter, from 0, or NULL. */
const char *target_param(const struct url_target *target, const char *name, size_t nth);
