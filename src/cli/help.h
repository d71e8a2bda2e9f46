/* What --help prints. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

/* Lists the commands whose first word is `group`, or all of them for NULL. */
void help_list(FILE *out, const char *group);
void help_command(const struct command *command);

/* "peerstream peering read --name PEER [FLAGS]" */
NEVER_NULL char *usage_text(struct arena *arena, const struct command *command);
/* "--name PEER" */
NEVER_NULL char *flag_synopsis(struct arena *arena, const struct flag *flag);
/* Its help, with its default and its variable. */
NEVER_NULL char *flag_description(struct arena *arena, const struct flag *flag);
