/* Each session keeps a buffer for the largest frame, of which it writes only the first bytes since
 * DATA bypasses it, and a table of the headers that it has sent, which stays empty. So both lie
 * right behind the session, in a mapping of which only the first page is ever resident. With malloc
 * they would be a third of what a connection costs.
 *
 * That relies on the session being allocated first and freed last, on the table coming next, and on
 * the buffer being the one large realloc() of NULL. h2_memory_test.c fails if it does not hold. */
#include "h2/memory.h"

#include <stdalign.h>
#include <sys/mman.h>

#include "base/base.h"

#define BLOCK_SIZE (24 * KIB)
#define FRAME_BUFFER_SIZE (16 * KIB)
#define TABLE_SIZE KIB

/* Its own first bytes. */
struct session_block {
    size_t session_size;
    bool has_table, has_frame_buffer;
    alignas(max_align_t) char rest[];
};

#define ROOM (BLOCK_SIZE - sizeof(struct session_block) - TABLE_SIZE)

static char *frame_buffer_of(struct session_block *block)
{
    return block->has_frame_buffer ? block->rest + block->session_size : NULL;
}

static char *table_of(struct session_block *block)
{
    return block->rest + ROOM;
}

static void *allocate(size_t size, void *arg)
{
    struct session_block *block = arg;

    if (block->has_table || size > TABLE_SIZE)
        return xmalloc(size);
    block->has_table = true;
    return table_of(block);
}

static void *allocate_zeroed(size_t count, size_t size, void *arg)
{
    struct session_block *block = arg;

    if (block->session_size != 0)
        return xcalloc(count, size);
    if (count * size > ROOM)
        abort();
    block->session_size = count * size;
    return block->rest;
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
    if (old == table_of(block))
        return memcpy(xmalloc(size), old, MIN(size, TABLE_SIZE));
    return xreallocarray(old, size, 1);
}

static void release(void *memory, void *arg)
{
    struct session_block *block = arg;

    if (memory == block->rest)
        munmap(block, BLOCK_SIZE);
    else if (memory != frame_buffer_of(block) && memory != table_of(block))
        free(memory);
}

nghttp2_mem h2_memory_new(void)
{
    /* Among malloc's own, such blocks would leave gaps that nothing fills. */
    void *block =
        mmap(NULL, BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return (nghttp2_mem){ allocated(block == MAP_FAILED ? NULL : block), allocate, release,
                          allocate_zeroed, reallocate };
}
