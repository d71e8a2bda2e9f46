/* The `filter` parameter: a condition on JSON values, in the language that Consul's users know.
 *
 * A shape is the JSON text of a sample value, and says which fields there are: "" for text, 0 for a
 * number, false for a boolean, [""] or [{...}] for a list, and {"*": ...} for a map. */
#pragma once

#include "base/json.h"

struct filter;

/* The filter is in `arena`. NULL if it is malformed, or does not fit the shape. */
MUST_USE struct filter *filter_parse(struct arena *arena, const char *text, const char *shape,
                                     struct error *err);

bool filter_matches(const struct filter *filter, const json_t *value);
