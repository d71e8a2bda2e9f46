/* Takes a task's jobs one after another, and runs a command for each. */
#pragma once

#include "client/control.h"

struct worker_options {
    struct control *control;
    const char *task, *name;
    char *const *command; /* Ends with NULL. */
    bool once;
    /* Each tells the user one line. */
    void (*note)(const char *format, ...) PRINTF_LIKE(1, 2);
    void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2);
};

/* Runs the loop until SIGTERM or SIGINT, or with `once` until one job has ended. */
MUST_USE bool worker_run(const struct worker_options *options, struct error *err);
