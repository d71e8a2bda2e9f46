/* What the commands for exports share. */
#pragma once

#include "cli/command.h"

/* The exported-services entry, which is empty if there is none. As for api_get(). */
MUST_USE json_t *read_exports_entry(struct invocation *cli, struct error *err);

void warn_of_no_peer(const char *peer);
/* Warns, and returns true, if peers would be given a loopback address for this health entry. */
bool warn_about_loopback(struct invocation *cli, const json_t *entry);
