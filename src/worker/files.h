/* What a job's command is given: two files in a private folder, and variables that name them. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "provision/messages.h"

/* Zeroed means none. */
struct job_files {
    char *folder, *instances, *state;
};

/* Also sets PEERSTREAM_TASK, _JOB, _INSTANCES_FILE and _STATE_FILE in our environment. */
MUST_USE bool job_files_write(struct job_files *files,
                              const Peerstream__V1__AcquireJobResponse *job, struct error *err);
/* The state as the command left it. Removing the file clears it. */
MUST_USE bool job_files_read_state(const struct job_files *files, struct buffer *state,
                                   struct error *err);
void job_files_remove(struct job_files *files);
