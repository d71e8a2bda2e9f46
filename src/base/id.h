/* Randomness, hashes and the IDs made from them. */
#pragma once

#include "base/bytes.h"

#define UUID_SIZE 37 /* With the NUL. */
#define SHA256_SIZE 32

void random_bytes(void *out, size_t len);
/* In [0, bound); for jitter and shuffling, not for secrets. */
uint64_t random_below(uint64_t bound);

void sha256(struct bytes data, uint8_t hash[SHA256_SIZE]);

/* All 128 bits are random, so that it may serve as a secret. */
void uuid_random(char uuid[UUID_SIZE]);
/* The same UUID for the same two strings. */
void uuid_derive(char uuid[UUID_SIZE], const char *space, const char *name);
/* Checks the form only: Consul's UUIDs do not keep the version bits. */
bool uuid_is_valid(const char *text);

/* A sum of hashes, so that a set's digest follows each change at constant cost. Zero is the
 * empty set. */
struct digest {
    uint64_t low, high;
};

#define DIGEST_SIZE 16

struct digest digest_of(struct bytes data);
struct digest digest_add(struct digest a, struct digest b);
struct digest digest_subtract(struct digest a, struct digest b);
bool digest_equal(struct digest a, struct digest b);
/* Two little-endian words. Any other length reads as zero. */
struct digest digest_read(struct bytes data);
void digest_write(struct digest digest, uint8_t out[DIGEST_SIZE]);
