#include "cli/commands.h"

const struct command tunnels_commands[] = {
    { 0 },
};
