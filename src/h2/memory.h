/* nghttp2's allocator. For src/h2 only. */
#pragma once

#include <nghttp2/nghttp2.h>

extern nghttp2_mem h2_memory;
