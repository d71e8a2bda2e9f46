/* The command of one job, in a process group of its own. A guard process in that group kills it at
 * a deadline, or as soon as the worker dies. So the command never outlives its lock, even if the
 * worker is frozen or killed. */
#pragma once

#include "base/error.h"

struct process;

struct process_handler {
    /* `source` is "stdout" or "stderr". The text is printable, and borrowed for the call. */
    void (*line)(void *arg, const char *source, const char *text);
    /* After the last line. `failure` is NULL for exit status 0. It may free the process. */
    void (*exited)(void *arg, const char *failure);
};

/* Whether `program` is a file that may be run, here or in PATH, as may its interpreter. */
MUST_USE bool process_can_run(const char *program, struct error *err);

/* `deadline` is a clock_now(). The command is looked up in PATH, and gets our environment. */
MUST_USE struct process *process_start(char *const *command, const char *stdin_path,
                                       int64_t deadline, const struct process_handler *handler,
                                       void *arg, struct error *err);
void process_free(struct process *process); /* Once it has exited. Accepts NULL. */

void process_set_deadline(struct process *process, int64_t deadline);
/* Sends SIGTERM to the group. No later deadline than this one will count. */
void process_stop(struct process *process, int64_t deadline);
/* While its output is not read, the command blocks once the pipes are full. */
void process_set_reading(struct process *process, bool reading);
