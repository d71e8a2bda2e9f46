/* The keys of --config files as a third source of flags, after the command line and environment. */
#pragma once

#include "cli/command.h"
#include "config/config.h"

/* Judges the value that a flag has just been given. */
typedef bool flag_check_fn(const struct invocation *cli, const struct flag *flag,
                           struct error *err);

/* Makes the config's settings the flags of `files`, which has a command and no values yet. Keys
 * that name no flag are skipped, since a Consul agent's files hold many. */
MUST_USE bool file_flags_read(struct invocation *files, const struct config *config,
                              flag_check_fn *check, struct error *err);
void file_flags_log_skipped(struct invocation *files, const struct config *config);

/* Gives `cli` each value of `files` that it lacks. They stay borrowed. */
void file_flags_fill(struct invocation *cli, const struct invocation *files);

bool file_flags_differ(const struct invocation *a, const struct invocation *b, const char *name);
