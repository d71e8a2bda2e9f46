/* What a process on this machine has used. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct usage {
    int64_t cpu_us; /* User and kernel time of all its threads, since it started. */
    int64_t resident_bytes;
};

MUST_USE bool usage_read(pid_t pid, struct usage *usage, struct error *err);

/* Raises this process's open-file limit as far as it goes, and fails if that is too few. */
MUST_USE bool usage_allow_connections(size_t count, struct error *err);
