#include "h2/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"

#define FRAME_BUFFER_SIZE (16 * KIB)

/* Tells the kernel that the whole pages of a new block hold nothing yet. */
static void release_pages(char *block, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = -(uintptr_t)block % page;

    if (size >= lead + page)
        madvise(block + lead, (size - lead) / page * page, MADV_DONTNEED);
}

static void *allocate(size_t size, void *arg UNUSED)
{
    return xmalloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *arg UNUSED)
{
    return xcalloc(count, size);
}

/* Each session keeps a buffer for the largest frame, and since DATA bypasses it, writes only its
 * first bytes. malloc tends to place it on pages that a handshake has just used, where it would be
 * a quarter of what a connection costs. */
static void *reallocate(void *old, size_t size, void *arg UNUSED)
{
    bool is_frame_buffer = old == NULL && size >= FRAME_BUFFER_SIZE;
    char *block = xreallocarray(old, size, 1);

    if (is_frame_buffer)
        release_pages(block, size);
    return block;
}

static void release(void *block, void *arg UNUSED)
{
    free(block);
}

nghttp2_mem h2_memory = {
    .malloc = allocate,
    .free = release,
    .calloc = allocate_zeroed,
    .realloc = reallocate,
};
