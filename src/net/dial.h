/* Makes one TCP connection without blocking: resolves the name, then tries each address in turn. */
#pragma once

#include "base/address.h"
#include "base/error.h"

struct dial;

struct dial_result {
    int fd;        /* Connected and non-blocking, for the callee to close; or -1. */
    bool resolved; /* If not, the name was at fault. */
    bool refused;  /* The last address answered that nothing listens there. */
    struct error err;
};

/* `done` is called once, from the loop, unless the dial is cancelled. That ends the dial. */
NEVER_NULL struct dial *dial_start(const char *address, int64_t timeout_ms,
                                   void (*done)(void *arg, const struct dial_result *result),
                                   void *arg);
/* The same, but passes over each address that `allows` refuses, which says why in `err`. */
NEVER_NULL struct dial *
dial_start_guarded(const char *address, int64_t timeout_ms,
                   bool (*allows)(void *arg, const struct sockaddr *target, struct error *err),
                   void (*done)(void *arg, const struct dial_result *result), void *arg);
void dial_cancel(struct dial *dial); /* Accepts NULL. */
