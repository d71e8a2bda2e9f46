/* The gateway's control port, for commands that list control_flags. */
#pragma once

#include "cli/command.h"
#include "client/control.h"

extern const struct flag control_flags[]; /* --control-addr, --token-file, --ca-file */

/* For the caller to close. NULL on failure. */
MUST_USE struct control *control_open(struct invocation *cli, struct error *err);
