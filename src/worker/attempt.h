/* One attempt at a job: it runs the command, reports its output, keeps the lock, and says how it
 * ended. */
#pragma once

#include "worker/worker.h"

struct job_attempt;

/* `failure` is NULL if the job succeeded. The attempt is freed afterwards. */
typedef void attempt_done_fn(void *arg, const char *failure, bool was_given_back);

/* `done` is called once, from the loop. The options and the job are borrowed until then. */
NEVER_NULL struct job_attempt *attempt_start(const struct worker_options *options,
                                             const Peerstream__V1__AcquireJobResponse *job,
                                             attempt_done_fn *done, void *arg);
/* Stops the command and gives the job back. */
void attempt_stop(struct job_attempt *attempt);
