#include "base/id.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

static const char uuid_form[UUID_SIZE] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

void random_bytes(void *out, size_t len)
{
    if (RAND_bytes(out, (int)len) != 1)
        abort();
}

uint64_t random_below(uint64_t bound)
{
    uint64_t value;

    random_bytes(&value, sizeof(value));
    return bound > 0 ? value % bound : 0;
}

void sha256(struct bytes data, uint8_t hash[SHA256_SIZE])
{
    static _Thread_local EVP_MD *algorithm; /* Fetching it costs more than a short hash. */

    if (algorithm == NULL)
        algorithm = allocated(EVP_MD_fetch(NULL, "SHA256", NULL));
    if (!EVP_Digest(data.data, data.len, hash, NULL, algorithm, NULL))
        abort();
}

static void uuid_format(char uuid[UUID_SIZE], const uint8_t bits[16])
{
    memcpy(uuid, uuid_form, UUID_SIZE);
    for (size_t digit = 0; *uuid != '\0'; uuid++) {
        if (*uuid == '-')
            continue;
        *uuid = "0123456789abcdef"[bits[digit / 2] >> (digit % 2 ? 0 : 4) & 0xf];
        digit++;
    }
}

void uuid_random(char uuid[UUID_SIZE])
{
    uint8_t bits[16];

    random_bytes(bits, sizeof(bits));
    uuid_format(uuid, bits);
}

void uuid_derive(char uuid[UUID_SIZE], const char *space, const char *name)
{
    char *joined = xasprintf("%s/%s", space, name);
    uint8_t hash[SHA256_SIZE];

    sha256(bytes_of_string(joined), hash);
    uuid_format(uuid, hash);
    free(joined);
}

bool uuid_is_valid(const char *text)
{
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (uuid_form[i] == 'x' ? !isxdigit((unsigned char)text[i]) : text[i] != uuid_form[i])
            return false;
    }
    return true;
}

struct digest digest_of(struct bytes data)
{
    uint8_t hash[SHA256_SIZE];

    sha256(data, hash);
    return digest_read(bytes_of(hash, DIGEST_SIZE));
}

struct digest digest_add(struct digest a, struct digest b)
{
    return (struct digest){ a.low + b.low, a.high + b.high };
}

struct digest digest_subtract(struct digest a, struct digest b)
{
    return (struct digest){ a.low - b.low, a.high - b.high };
}

bool digest_equal(struct digest a, struct digest b)
{
    return a.low == b.low && a.high == b.high;
}

struct digest digest_read(struct bytes data)
{
    uint64_t words[2] = { 0 };

    if (data.len == DIGEST_SIZE)
        memcpy(words, data.data, DIGEST_SIZE);
    return (struct digest){ le64toh(words[0]), le64toh(words[1]) };
}

void digest_write(struct digest digest, uint8_t out[DIGEST_SIZE])
{
    const uint64_t words[2] = { htole64(digest.low), htole64(digest.high) };

    memcpy(out, words, DIGEST_SIZE);
}
