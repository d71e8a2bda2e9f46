#include "base/access.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <strings.h>

#include "base/address.h"
#include "base/file.h"
#include "base/text.h"

#define LARGEST_TOKEN_FILE (4 * KIB)

static bool is_one_word(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (!isgraph(text.data[i]))
            return false;
    }
    return text.len > 0;
}

static bool hash_token_file(const char *path, uint8_t hash[SHA256_SIZE], struct error *err)
{
    struct buffer contents = { 0 };
    bool ok = file_read(path, LARGEST_TOKEN_FILE, &contents, err);
    struct bytes token = text_trim(buffer_bytes(&contents));

    if (ok && text_is_utf16(token))
        ok = failure(err, ERR_INVALID, "%s is in UTF-16; save it as UTF-8", path);
    if (ok && !is_one_word(token))
        ok = failure(err, ERR_INVALID,
                     "%s must hold one token and nothing else; `openssl rand -hex 32` makes one",
                     path);
    if (ok)
        sha256(token, hash);
    buffer_fini(&contents);
    return ok;
}

static bool hashes_equal(const uint8_t *a, const uint8_t *b)
{
    return CRYPTO_memcmp(a, b, SHA256_SIZE) == 0;
}

bool access_load(struct access *access, const char *admin_file, const char *read_file,
                 struct error *err)
{
    struct access loaded = { .has_admin = !is_empty(admin_file), .has_read = !is_empty(read_file) };

    if (loaded.has_admin && !hash_token_file(admin_file, loaded.admin_hash, err))
        return failure_in(err, "--admin-token-file");
    if (loaded.has_read && !hash_token_file(read_file, loaded.read_hash, err))
        return failure_in(err, "--read-token-file");
    if (loaded.has_admin && loaded.has_read && hashes_equal(loaded.admin_hash, loaded.read_hash))
        return failure(err, ERR_INVALID,
                       "--admin-token-file and --read-token-file hold the same token, so every "
                       "reader could write; give each its own");
    *access = loaded;
    return true;
}

bool access_needs_token(const struct access *access)
{
    return access->has_admin || access->has_read;
}

bool access_may_listen(const struct access *access, const char *flag, const char *address,
                       struct error *err)
{
    struct address parsed;

    if (!address_parse(address, &parsed, err))
        return failure_in(err, "%s", flag);
    if (!host_is_loopback(parsed.host) && !access_needs_token(access))
        return failure(err, ERR_INVALID,
                       "%s %s is not a loopback address, so it needs tokens; add "
                       "--admin-token-file and --read-token-file",
                       flag, address);
    return true;
}

const char *access_token_of(const char *token, const char *authorization)
{
    static const char scheme[] = "Bearer ";

    if (is_empty(token) && authorization != NULL &&
        strncasecmp(authorization, scheme, strlen(scheme)) == 0)
        token = authorization + strlen(scheme);
    return is_empty(token) ? NULL : token;
}

enum access_level access_level_of(const struct access *access, const char *token)
{
    uint8_t hash[SHA256_SIZE];

    sha256(text_trim(bytes_of_string(token)), hash);
    if (access->has_admin && hashes_equal(hash, access->admin_hash))
        return ACCESS_ADMIN;
    return access->has_read && hashes_equal(hash, access->read_hash) ? ACCESS_READ : ACCESS_NONE;
}
