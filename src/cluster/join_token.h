/* The text of a join token. */
#pragma once

#include "base/pb.h"
#include "cluster.pb-c.h"

/* For the caller to free. */
NEVER_NULL char *join_token_encode(const Cluster__JoinToken *token);
/* White space is skipped. The result has at least one address, and all are well formed. No error
 * repeats any of the text. */
MUST_USE Cluster__JoinToken *join_token_decode(struct arena *arena, const char *text,
                                               struct error *err);
