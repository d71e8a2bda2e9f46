/* Finding a far side for a new flow: each peer in turn, and within a service each instance. */
#pragma once

#include "tunnel/flow.h"

/* The near side is a client's socket. */
void opening_for_client(struct flow *flow, const struct tunnel_target *target);
/* The near side is a stream, whose request is on its way. */
void opening_expect(struct flow *flow);
/* Accepts a flow that is open. */
void opening_end(struct flow *flow);

/* A request from the near side, or an answer from the far. */
void opening_on_headers(struct side *side, const struct fields *headers);
/* The wait for a data connection is over: with `why` in vain, and otherwise it is to look again. */
void opening_on_trunk(struct flow *flow, const struct flow_failure *why);
/* The far stream has closed unanswered. `was_unseen`: the other end has not acted on it. */
void opening_on_lost(struct flow *flow, const struct flow_failure *why, bool was_unseen);
/* Whether it is connecting to an instance now. */
bool opening_is_dialing(const struct flow *flow);
