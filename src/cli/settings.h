/* A peering's settings on the command line, from the table in peerstream/settings.h. */
#pragma once

#include "cli/output.h"

extern struct flag setting_flags[];

/* Adds only those that were given, so that the others keep their values. */
MUST_USE bool add_setting_flags(struct invocation *cli, json_t *body, struct error *err);
/* A label and a value for each of the API's "Settings". */
void describe_settings(struct invocation *cli, struct grid *grid, const json_t *settings);

/* A FLAG_LIST's values. A new reference. */
json_t *flag_json_list(const struct invocation *cli, const char *name);
