/* nghttp2's allocator. For src/grpc only. */
#pragma once

#include <nghttp2/nghttp2.h>

extern nghttp2_mem http2_memory;
