/* Every group of commands. */
#pragma once

#include "cli/command.h"

extern const struct command serve_commands[], status_commands[];
extern const struct command pairing_commands[], peering_commands[];
extern const struct command register_commands[], services_commands[], exports_commands[];
extern const struct command config_commands[], tunnels_commands[];
extern const struct command tokens_commands[], enrolments_commands[];
extern const struct command cluster_commands[], ca_commands[], snapshot_commands[];
extern const struct command plan_commands[], apply_commands[], worker_commands[], jobs_commands[];
extern const struct command bench_commands[], manual_commands[];

/* All commands in the order in which help shows them: NULL gives the first, and the last NULL. */
const struct command *command_after(const struct command *previous);
/* Whether its name is `word` and one word more. */
bool command_is_in(const struct command *command, const char *word);
