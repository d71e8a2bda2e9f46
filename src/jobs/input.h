/* What a job is given: the instances of the services that its task watches. The output of checks is
 * left out, so that only a change that a worker could act on makes a job. */
#pragma once

#include "jobs/internal.h"

bool task_watches(const Stored__TaskDefinition *task, const char *peer, const char *service);

/* It is gathered in small steps. What changes meanwhile may be missed, and makes the next job.
 * Zeroed means empty. It must not move. */
struct job_input {
    struct buffer packed; /* The `instances` of an AcquireJobResponse. */
    /* Of those. A restore changes it too, since it forgets what workers have done since. */
    uint8_t hash[SHA256_SIZE];

    struct input_gathering *gathering;
};

/* Empties it first. The task is copied. */
void input_start(struct job_input *input, const struct jobs *jobs,
                 const Stored__TaskDefinition *task);
/* Whether more steps are needed. */
bool input_step(struct job_input *input);
void input_fini(struct job_input *input);
