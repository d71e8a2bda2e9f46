/* Each session keeps a buffer for the largest frame, and since DATA bypasses it, writes only its
 * first bytes. So the buffer is placed right behind the session, in a block of which only the first
 * page is ever resident. With malloc it would be a third of what a connection costs.
 *
 * That relies on the session being allocated first and freed last, and on the buffer being the one
 * large realloc() of NULL. h2_memory_test.c fails if it does not hold. */
#include "h2/memory.h"

#include <stdalign.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"

#define PAGE (4 * KIB)
#define BLOCK_SIZE (5 * PAGE)
#define FRAME_BUFFER_SIZE (16 * KIB)

/* Its own first bytes. */
struct session_block {
    size_t session_size;
    bool has_frame_buffer;
    alignas(max_align_t) char rest[];
};

#define ROOM (BLOCK_SIZE - sizeof(struct session_block))

static char *frame_buffer_of(struct session_block *block)
{
    return block->has_frame_buffer ? block->rest + block->session_size : NULL;
}

static void *allocate(size_t size, void *block UNUSED)
{
    return xmalloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *arg)
{
    struct session_block *block = arg;

    if (block->session_size != 0)
        return xcalloc(count, size);
    if (count * size > ROOM)
        abort();
    block->session_size = count * size;
    return memset(block->rest, 0, block->session_size);
}

static void *reallocate(void *old, size_t size, void *arg)
{
    struct session_block *block = arg;
    size_t room = ROOM - block->session_size;

    if (old == NULL && !block->has_frame_buffer && size >= FRAME_BUFFER_SIZE && size <= room) {
        block->has_frame_buffer = true;
        return frame_buffer_of(block);
    }
    if (old != NULL && old == frame_buffer_of(block))
        return memcpy(xmalloc(size), old, MIN(size, room));
    return xreallocarray(old, size, 1);
}

static void release(void *memory, void *arg)
{
    struct session_block *block = arg;

    if (memory == block->rest)
        free(block);
    else if (memory != frame_buffer_of(block))
        free(memory);
}

nghttp2_mem h2_memory_new(void)
{
    struct session_block *block = allocated(aligned_alloc(PAGE, BLOCK_SIZE));

    /* malloc tends to hand out pages that a handshake has just used. */
    if (sysconf(_SC_PAGESIZE) == PAGE)
        madvise((char *)block + PAGE, BLOCK_SIZE - PAGE, MADV_DONTNEED);
    *block = (struct session_block){ 0 };
    return (nghttp2_mem){ block, allocate, release, allocate_zeroed, reallocate };
}
