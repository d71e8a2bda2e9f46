/* Definitions as record actions, for use within a write's `prepare`. */
#pragma once

#include "catalog/write.h"

#define MAINTENANCE_TYPE "maintenance"

/* As catalog_register(), by the rules for checks that a gateway runs: a status in a definition is
 * only where a new check starts, so one that exists keeps its own; and `replace_checks` does not
 * end maintenance. */
MUST_USE bool stage_registration(const struct catalog *catalog, struct batch *batch,
                                 const struct registration *registration, struct error *err);

static inline const Stored__Check *check_message(const struct check *check)
{
    return check->record->message;
}
