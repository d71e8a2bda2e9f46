/* The flags of `serve`, which are also the keys of its files, and what makes each one valid. */
#pragma once

#include "base/log.h"
#include "cli/command.h"

extern const struct flag serve_flags[];

/* As flag_text(), but NULL for an empty value: that turns off what a file or a variable turned on.
 */
const char *flag_unless_empty(const struct invocation *cli, const char *name);

MUST_USE bool serve_log_level(const char *name, enum log_level *level);
MUST_USE bool serve_flag_check(const struct invocation *cli, const struct flag *flag,
                               struct error *err);
/* Each of them, and those that need one another. */
MUST_USE bool serve_flags_check(struct invocation *cli, struct error *err);
