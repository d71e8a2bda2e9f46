/* One peering as JSON, in the shape that report.h describes. Each returns a new reference. */
#pragma once

#include "base/json.h"
#include "peerstream/peering.h"

json_t *status_of_peering(const struct peering *peering, bool brief);

/* The same in two halves: {"State", "StreamStatus"}, which only the leader knows, and the whole,
 * given that. `record` is NULL for an attempt of `serve --peer`. */
json_t *status_of_link(const struct peering *peering, bool brief);
json_t *status_of_record(const Stored__Peering *stored, const struct record *record,
                         const json_t *link, bool brief);

/* Its LastError, or NULL. Borrowed until the loop goes on. */
const char *status_error(const struct peering *peering);

/* The answer of peering_page(), for its query as JSON. */
json_t *status_page(const struct peerstream *ps, const json_t *query);
