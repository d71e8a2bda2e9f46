/* Whole files. These block, so a running gateway uses them only for small ones. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"
#include "base/error.h"

/* Appends the file, or standard input for "-", to `out`. A missing file is ERR_NOT_FOUND. */
MUST_USE bool file_read(const char *path, size_t limit, struct buffer *out, struct error *err);

/* Replaces the file durably: after a crash it holds either the old contents or the new. */
MUST_USE bool file_replace(const char *path, struct bytes contents, mode_t mode, struct error *err);
