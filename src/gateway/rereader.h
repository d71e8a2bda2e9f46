/* Reads the files of --config again, and frees old configurations, in slices: either may be large.
 */
#pragma once

#include "gateway/gateway.h"

struct rereader;

/* Exactly one of `config` and `err` is set. It may take what `config` holds. */
typedef void reread_fn(void *arg, struct config *config, const struct error *err);

NEVER_NULL struct rereader *rereader_new(const struct gateway_options *options, reread_fn *done,
                                         void *arg);
void rereader_free(struct rereader *rereader); /* Accepts NULL. */

/* Gives up a reading that is under way, since the files may have changed again. */
void rereader_start(struct rereader *rereader);
/* Takes what `config` holds, and leaves it empty. */
void rereader_discard(struct rereader *rereader, struct config *config);
