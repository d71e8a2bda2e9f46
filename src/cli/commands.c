#include "cli/commands.h"

#include "base/text.h"

static const struct command *const groups[] = {
    serve_commands,      status_commands,  pairing_commands, peering_commands,  register_commands,
    services_commands,   exports_commands, config_commands,  tunnels_commands,  tokens_commands,
    enrolments_commands, cluster_commands, ca_commands,      snapshot_commands, plan_commands,
    apply_commands,      worker_commands,  jobs_commands,    bench_commands,    manual_commands,
};

const struct command *command_after(const struct command *previous)
{
    bool passed = previous == NULL;

    for (size_t i = 0; i < ARRAY_LEN(groups); i++) {
        for (const struct command *command = groups[i]; command->name != NULL; command++) {
            if (passed)
                return command;
            passed = command == previous;
        }
    }
    return NULL;
}

bool command_is_in(const struct command *command, const char *word)
{
    return text_has_prefix(command->name, word) && command->name[strlen(word)] == ' ';
}
