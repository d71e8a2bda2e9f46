#include "cli/commands.h"

const struct command tokens_commands[] = {
    { 0 },
};
