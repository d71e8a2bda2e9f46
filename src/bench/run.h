/* One run. Its steps read from top to bottom, and turn the event loop wherever they wait. */
#pragma once

#include "bench/bench.h"

#define RUN_CLIENTS 32 /* Enough requests at once for the hub to commit them in groups. */

struct run {
    const struct bench_options *options;
    char prefix[16]; /* Begins the name of everything that is made on the hub. */
    struct client *clients[RUN_CLIENTS];
    struct event *signals[3];
    struct timer *tick;
    bool interrupted;
    struct error fatal; /* Once its kind is set, waiting for peers is pointless. */
};

MUST_USE bool run_init(struct run *run, const struct bench_options *options, struct error *err);
void run_fini(struct run *run); /* Also after run_init() failed. */

/* Shows the step's progress until *done reaches `total`. Fails on a signal, a fatal error or a
 * stall. */
MUST_USE bool run_wait(struct run *run, const char *step, const size_t *done, size_t total,
                       struct error *err);
/* The same where nothing is due for up to `extra_ms`, which is then no stall. */
MUST_USE bool run_wait_longer(struct run *run, const char *step, const size_t *done, size_t total,
                              int64_t extra_ms, struct error *err);
/* The same for a stretch of time. With a NULL step, none of them shows anything. */
MUST_USE bool run_pause(struct run *run, const char *step, int64_t ms, struct error *err);

/* Takes `body`, which may be NULL. *answer, if asked for, is a new reference or NULL. */
MUST_USE bool run_call(struct run *run, const char *method, const char *path, json_t *body,
                       json_t **answer, struct error *err);

/* Many requests, numbered from zero. */
struct requests {
    const char *step, *method;
    size_t count;
    /* Writes the path, and returns the body or NULL. */
    json_t *(*make)(void *arg, size_t number, struct buffer *path);
    bool (*read)(void *arg, size_t number, const json_t *answer, struct error *err); /* Optional. */
    void *arg;
    bool may_be_absent; /* A 404 is no failure. */
    size_t *sent;       /* Optional: how many left, and so may have had an effect. */
};

/* A failure or a signal stops the sending, and what was sent is still waited for. */
MUST_USE bool run_requests(struct run *run, const struct requests *requests, struct error *err);
