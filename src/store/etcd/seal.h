/* Encrypts what goes to etcd, whose operators and backups are not to learn keys or secrets. */
#pragma once

#include "base/bytes.h"

struct seal_key {
    uint8_t bytes[32];
};

/* Both append to `out`. A value opens only under the name that it was sealed for. */
void seal(const struct seal_key *key, const char *name, struct bytes plain, struct buffer *out);
MUST_USE bool unseal(const struct seal_key *key, const char *name, struct bytes sealed,
                     struct buffer *out);
