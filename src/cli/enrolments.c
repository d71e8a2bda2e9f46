#include "cli/commands.h"

const struct command enrolments_commands[] = {
    { 0 },
};
