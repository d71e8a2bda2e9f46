/* The `filter` parameter: a condition on the items of a reply, in the language that Consul's users
 * know. It is judged as a view reads an item's records, with no text or tree in between.
 *
 * A shape is the JSON text of a sample value, and says which fields there are: "" for text, 0 for a
 * number, false for a boolean, [""] or [{...}] for a list, and {"*": ...} for a map. */
#pragma once

#include "base/json.h"
#include "http/writer.h"

struct filter;

/* The filter is in `arena`. NULL if it is malformed, or does not fit the shape. */
MUST_USE struct filter *filter_parse(struct arena *arena, const char *text, const char *shape,
                                     struct error *err);

/* Judges what `write` would write, which is an object. A NULL filter admits everything. */
bool filter_admits(struct filter *filter, write_fn *write, const void *item);
bool filter_admits_json(struct filter *filter, const json_t *value);

/* Fails once a pattern has cost too much, after which its verdicts mean nothing. Accepts NULL. */
MUST_USE bool filter_check(const struct filter *filter, struct error *err);
