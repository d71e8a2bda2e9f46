/* Bytes that wait for a slow reader. Blocks are reused, since a reader that is only just too slow
 * would otherwise have the kernel map and clear fresh pages for most of what it reads. */
#pragma once

#include <sys/uio.h>

#include "base/bytes.h"

/* Zeroed means empty, and an empty one holds no memory. */
struct byte_queue {
    struct queue_block *blocks;
};

void byte_queue_add(struct byte_queue *queue, struct bytes data);
/* Copies up to `room` bytes from `offset` on, and returns how many. They stay. */
size_t byte_queue_copy(const struct byte_queue *queue, size_t offset, uint8_t *out, size_t room);
/* Points at up to `most` of its first runs, and returns how many. */
size_t byte_queue_peek(const struct byte_queue *queue, struct iovec *runs, size_t most);
/* Drops the first `len` bytes, or all if there are fewer. */
void byte_queue_drop(struct byte_queue *queue, size_t len);

void byte_queue_free_spares(void);
