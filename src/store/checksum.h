/* FNV-1a, which tells of accidents but not of forgery. It is part of the storage format. */
#pragma once

#include "base/bytes.h"

#define CHECKSUM_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t checksum_add(uint64_t sum, struct bytes data)
{
    for (size_t i = 0; i < data.len; i++)
        sum = (sum ^ data.data[i]) * UINT64_C(0x100000001b3);
    return sum;
}
