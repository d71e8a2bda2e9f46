/* nghttp2's allocator. For src/h2 only. */
#pragma once

#include <nghttp2/nghttp2.h>

/* For one session, which must be made with it at once, and frees what it holds. */
nghttp2_mem h2_memory_new(void);
