/* What a job is given: the instances of the services that its task watches. The output of checks is
 * left out, so that only a change that a worker could act on makes a job. */
#pragma once

#include "jobs/internal.h"

bool task_watches(const Stored__TaskDefinition *task, const char *peer, const char *service);

/* Fills `instances`, in `arena`, and hashes them. They borrow from the catalog. A restore changes
 * the hash too, since it forgets what workers have done since the snapshot. */
void input_gather(const struct jobs *jobs, const Stored__TaskDefinition *task, struct arena *arena,
                  Peerstream__V1__AcquireJobResponse *input, uint8_t hash[SHA256_SIZE]);
