#include "tunnel/byte_queue.h"

#include <utlist.h>

#define BLOCK_SIZE (16 * KIB)
#define SMALL_BLOCK_SIZE 512 /* For a queue's first few bytes, which are often all. */
#define MAX_SPARES 256

struct queue_block {
    struct queue_block *prev, *next;
    size_t start, end, size;
    uint8_t data[];
};

static struct queue_block *spares;
static size_t spare_count;

static struct queue_block *block_new(size_t size)
{
    struct queue_block *block = size == BLOCK_SIZE ? spares : NULL;

    if (block != NULL) {
        spares = block->next;
        spare_count--;
    } else {
        block = xmalloc(sizeof(*block) + size);
    }
    *block = (struct queue_block){ .size = size };
    return block;
}

static void block_free(struct queue_block *block)
{
    if (block->size != BLOCK_SIZE || spare_count == MAX_SPARES) {
        free(block);
        return;
    }
    LL_PREPEND(spares, block);
    spare_count++;
}

void byte_queue_free_spares(void)
{
    while (spares != NULL)
        free(block_new(BLOCK_SIZE));
}

void byte_queue_add(struct byte_queue *queue, struct bytes data)
{
    while (data.len > 0) {
        struct queue_block *last = queue->blocks ? queue->blocks->prev : NULL;

        if (queue->blocks == NULL || last->end == last->size) {
            last =
                block_new(queue->blocks == NULL && data.len <= SMALL_BLOCK_SIZE ? SMALL_BLOCK_SIZE
                                                                                : BLOCK_SIZE);
            DL_APPEND(queue->blocks, last);
        }

        size_t len = MIN(data.len, last->size - last->end);
        memcpy(last->data + last->end, data.data, len);
        last->end += len;
        data = bytes_of(data.data + len, data.len - len);
    }
}

size_t byte_queue_copy(const struct byte_queue *queue, size_t offset, uint8_t *out, size_t room)
{
    size_t copied = 0;

    for (const struct queue_block *block = queue->blocks; block && copied < room;
         block = block->next) {
        size_t skipped = MIN(offset, block->end - block->start);
        size_t len = MIN(block->end - block->start - skipped, room - copied);

        memcpy(out + copied, block->data + block->start + skipped, len);
        offset -= skipped;
        copied += len;
    }
    return copied;
}

size_t byte_queue_peek(const struct byte_queue *queue, struct iovec *runs, size_t most)
{
    size_t count = 0;

    for (struct queue_block *block = queue->blocks; block && count < most; block = block->next)
        runs[count++] = (struct iovec){ block->data + block->start, block->end - block->start };
    return count;
}

void byte_queue_drop(struct byte_queue *queue, size_t len)
{
    struct queue_block *first;

    while ((first = queue->blocks) != NULL && len >= first->end - first->start) {
        len -= first->end - first->start;
        DL_DELETE(queue->blocks, first);
        block_free(first);
    }
    if (first != NULL)
        first->start += len;
}
