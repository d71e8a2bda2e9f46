/* jansson as the API uses it: keys in any spelling, and values with errors that name their key. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"

/* Any JSON value, nested at most 64 deep, after an optional BOM. A new reference, or NULL. */
MUST_USE json_t *json_parse(struct bytes text, struct error *err);

/* Letter case and underscores do not count: "service_id" is "ServiceID". */
bool json_keys_match(const char *a, const char *b);
/* Borrowed. NULL if `object` is no object, or the key is absent or null. */
json_t *json_field(const json_t *object, const char *key);
/* Fails if the object has a key that is not in `known`, which ends with NULL. */
MUST_USE bool json_only_keys(const json_t *object, const char *const *known, struct error *err);

/* Each leaves its result alone if the field is absent. Strings are borrowed from the object. */
MUST_USE bool json_get_string(const json_t *object, const char *key, char **value,
                              struct error *err);
MUST_USE bool json_get_bool(const json_t *object, const char *key, bool *value, struct error *err);
/* Text as for duration_parse(), or a number of nanoseconds. One below a millisecond is refused as
 * a slip. */
MUST_USE bool json_get_duration(const json_t *object, const char *key, int64_t *ms,
                                struct error *err);
MUST_USE bool json_get_strings(const json_t *object, const char *key, struct arena *arena,
                               char ***values, size_t *count, struct error *err);

/* New references. A date of zero is null. */
json_t *json_of_strings(char *const *values, size_t count);
json_t *json_of_date(int64_t wall_ms);
