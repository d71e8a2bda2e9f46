/* A request's body: whether it may come, and then its way to the handler in one piece. */
#pragma once

#include "http/internal.h"

/* Judges the body that a head announces, and sets the most that it may hold. */
MUST_USE bool body_admit(const struct request *request, size_t *limit,
                         struct http_refusal *refusal);
bool refuse_large_body(struct http_refusal *refusal, size_t limit);

/* All of the request has arrived. Has it served, or refuses it. */
void body_gather(struct request *request, size_t limit);
