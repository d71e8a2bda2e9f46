/* Jobs as the HTTP API and the commands show them. Each json_t is a new reference. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "provision/messages.h"

struct jobs;

/* The jobs of one task, or of all if `task` is empty. They are borrowed until the next commit. */
void jobs_list(const struct jobs *jobs, const char *task, struct arena *arena,
               Peerstream__V1__ListJobsResponse *list);

json_t *jobs_json(const Peerstream__V1__ListJobsResponse *list);
json_t *log_line_json(const Peerstream__V1__LogLine *line);
json_t *state_update_json(const Peerstream__V1__StateUpdate *update);
