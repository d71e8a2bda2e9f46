/* What any member can ask the leader about peerings. Each is a cluster_question_fn, with the
 * peerstream as `arg`. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/peering.h"

#define QUESTION_STATUS "peering.status"
#define QUESTION_EXPLAIN "peering.explain"
#define QUESTION_DIAGNOSE "peering.diagnose"

void answer_status(void *arg, const json_t *request, struct question *question);
void answer_explain(void *arg, const json_t *request, struct question *question);
void answer_diagnose(void *arg, const json_t *request, struct question *question);

/* A name from a URL, which may hold any bytes, as a JSON string. */
json_t *question_text(const char *text);
/* A string of the request, or "". */
const char *question_field(const json_t *request, const char *key);
