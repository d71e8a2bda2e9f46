#include "base/siphash.h"

#include <endian.h>

#define ROTATE(word, bits) ((word) << (bits) | (word) >> (64 - (bits)))

static inline void mix(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = ROTATE(v[1], 13) ^ v[0];
    v[3] = ROTATE(v[3], 16) ^ v[2];
    v[0] = ROTATE(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = ROTATE(v[1], 17) ^ v[2];
    v[3] = ROTATE(v[3], 21) ^ v[0];
    v[2] = ROTATE(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v);
    v[0] ^= word;
}

uint64_t siphash(const uint64_t secret[2], struct bytes data)
{
    uint64_t v[4] = { secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                      secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573 };
    uint64_t word, last = (uint64_t)data.len << 56;
    size_t used = 0;

    for (; data.len - used >= sizeof(word); used += sizeof(word)) {
        memcpy(&word, data.data + used, sizeof(word));
        absorb(v, le64toh(word));
    }
    for (size_t i = 0; used + i < data.len; i++)
        last |= (uint64_t)data.data[used + i] << 8 * i;
    absorb(v, last);
    v[2] ^= 0xff;
    for (int round = 0; round < 3; round++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
