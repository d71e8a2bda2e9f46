/* One attempt at a job: it runs the command, reports its output, keeps the lock, and says how it
 * ended. */
#pragma once

#include "client/control.h"

struct attempt;

/* `failure` is NULL if the job succeeded. The attempt is freed afterwards. */
typedef void attempt_done_fn(void *arg, const char *failure);

/* `done` is called once, from the loop. The job and the command are borrowed until then. */
NEVER_NULL struct attempt *attempt_start(struct control *control,
                                         const Peerstream__V1__AcquireJobResponse *job,
                                         char *const *command, attempt_done_fn *done, void *arg);
/* Stops the command and gives the job back. */
void attempt_stop(struct attempt *attempt);
