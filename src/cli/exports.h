/* What the commands for exports share. */
#pragma once

#include "catalog/exports.h"
#include "cli/command.h"

/* The exported-services entry, which is empty if there is none. As for api_get(). */
MUST_USE json_t *read_exports_entry(struct invocation *cli, struct error *err);

/* Warns of the first of these health entries that `exports` would give out at a loopback address.
 */
void warn_about_loopback(struct invocation *cli, const Stored__Exports *exports,
                         const json_t *entries);
