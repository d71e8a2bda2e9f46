/* The token files that guard the HTTP API and the control listener. */
#pragma once

#include "base/error.h"
#include "base/id.h"

enum access_level {
    ACCESS_NONE,
    ACCESS_READ,
    ACCESS_WRITE, /* A limited token will do: the call has no effect but through the db. */
    ACCESS_ADMIN,
};

/* Zeroed means that there are no tokens, and so every caller is an admin. */
struct access {
    bool has_admin, has_read;
    uint8_t admin_hash[SHA256_SIZE], read_hash[SHA256_SIZE];
};

/* Either file may be NULL. Call it again to reread. On failure nothing changes. */
MUST_USE bool access_load(struct access *access, const char *admin_file, const char *read_file,
                          struct error *err);

bool access_needs_token(const struct access *access);

/* Fails if there are no tokens and `address`, which was given for `flag`, is not on loopback. */
MUST_USE bool access_may_listen(const struct access *access, const char *flag, const char *address,
                                struct error *err);

/* The token among the values of X-Consul-Token and Authorization, which may be NULL. Or NULL. */
const char *access_token_of(const char *token, const char *authorization);
/* ACCESS_NONE if it is in neither file. */
enum access_level access_level_of(const struct access *access, const char *token);
