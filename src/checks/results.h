/* What the checks of one node found, on its way into the catalog. Only a check's latest result
 * waits, so memory stays bounded for however long writes fail. */
#pragma once

#include "catalog/catalog.h"

struct results;

NEVER_NULL struct results *results_new(const char *node, struct db *db,
                                       const struct catalog *catalog);
/* What waits is dropped. At the end, call it after db_close(). */
void results_free(struct results *results);

/* Each replaces what was waiting for that check. The strings are copied. */
void results_set_status(struct results *results, const char *id, enum health health,
                        const char *output);
void results_remove_service_of(struct results *results, const char *id);
void results_forget(struct results *results, const char *id);
/* Forgets only a removal. */
void results_spare_service_of(struct results *results, const char *id);

/* Whether the check's record may be about to change. */
bool results_pending(const struct results *results, const char *id);
