/* What an operator does to peerings. Requests are the HTTP API's bodies, with keys in any case:
 *
 *   token      PeerName, Meta, ServerExternalAddresses, TTL, Revoke, and settings
 *   establish  PeerName, PeeringToken, Meta, and settings
 *   settings   Meta, and the keys of peering_settings
 *
 * A setting that is left out keeps its value. Requests are borrowed for the call. Each `done` is
 * called once, maybe before the function returns. They work on any member of a cluster. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/peerstream.h"
#include "peerstream/settings.h"

/* Answers {"PeeringToken": ...}. */
void peering_generate_token(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                            void *arg);
/* Answers {}. */
void peering_establish(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                       void *arg);

/* Given a name these answer {}. Given a pattern they change all that match or, on any error, none,
 * and answer {"Peerings": [NAME, ...]}. An update may also have MetaChanges, and by pattern passes
 * over terminated peerings. A delete spares those whose CreateIndex is above `up_to`. */
void peering_update(struct peerstream *ps, const char *pattern, const json_t *settings,
                    cluster_answer_fn *done, void *arg);
void peering_delete(struct peerstream *ps, const char *pattern, uint64_t up_to,
                    cluster_answer_fn *done, void *arg);

/* peering_update() as part of a larger write, whose scope must cover the area "peer/NAME".
 * `changed`, unless NULL, says for each of peering_settings whether it would change. */
MUST_USE bool peering_stage_settings(struct peerstream *ps, struct batch *batch, const char *name,
                                     const json_t *settings, bool changed[SETTING_COUNT],
                                     struct error *err);
