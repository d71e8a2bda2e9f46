/* Turns a command line into an invocation. */
#pragma once

#include "cli/command.h"

/* The command's flags in order: NULL gives the first, and the last NULL. */
const struct flag *flag_after(const struct command *command, const struct flag *previous);

/* The flag that was probably meant, or NULL. */
const struct flag *flag_misspelt_as(const struct command *command, const char *written);

/* `words` follow the command's name, and end with NULL. Reads the environment too. */
MUST_USE bool flags_parse(struct invocation *cli, char **words, struct error *err);

/* Checks `text`, which is borrowed, and makes it the flag's value, or one more of its values. */
MUST_USE bool flag_add(struct invocation *cli, const struct flag *flag, const char *text,
                       struct error *err);

/* Whether the flag's `value` lists the only words that it takes. */
bool flag_has_choices(const struct flag *flag);
