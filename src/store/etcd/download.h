/* Puts the parts of a log entry or a checkpoint together, and gives it to the store's listener. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "store/etcd/layout.h"

/* Set `store`, and leave the rest zeroed. */
struct download {
    struct etcd_store *store;
    bool is_checkpoint; /* Rather than an entry. */
    struct part awaited;
    struct buffer payload; /* The parts before that one. */
    struct bytes undelivered;
    uint64_t step_index;
};

/* After a last part they deliver the first step, which for most commits is all. The second passes
 * over a name that is not of the log, or that the store has already. */
MUST_USE bool download_take_part(struct download *download, const char *name, struct part part,
                                 struct bytes value, struct error *err);
MUST_USE bool download_take_log(struct download *download, const char *name, struct bytes value,
                                struct error *err);

/* While this holds, it takes no part, and download_step() delivers the next step. */
static inline bool download_is_delivering(const struct download *download)
{
    return download->undelivered.len > 0;
}

MUST_USE bool download_step(struct download *download, struct error *err);

/* Frees what it holds. It can be used again. */
void download_abandon(struct download *download);

/* Fills `err` for a key that is not as we would have written it, and returns false. */
bool etcd_damaged(struct error *err, const char *name, const char *how);
