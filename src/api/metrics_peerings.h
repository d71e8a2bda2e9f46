/* The metrics of peerings: read at one moment, and written a line at a time. */
#pragma once

#include "api/metrics.h"

struct peering_metrics;

NEVER_NULL struct peering_metrics *peering_metrics_new(const struct peerstream *peerstream,
                                                       bool per_peer);
void peering_metrics_free(struct peering_metrics *metrics); /* Accepts NULL. */

/* Returns whether there is more. */
bool peering_metrics_put_some(struct peering_metrics *metrics, struct buffer *out);
