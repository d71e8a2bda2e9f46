/* An enrolment is one token by which many gateways pair, each under the name of its datacenter.
 * Requests and `done` are as in admin.h. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/peerstream.h"
#include "store/restore_rule.h"

/* Takes Name, Peers (patterns), Uses, TTL, ServerExternalAddresses, and settings. Answers with the
 * enrolment as it is listed, and its "PeeringToken". */
void enrolment_create(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                      void *arg);
/* Removes it, and leaves those who have enrolled. Answers {}. */
void enrolment_revoke(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg);

/* By name: Name, State ("open", "used up" or "expired"), Peers, Uses, UsesSpent, CreatedAt,
 * ExpiresAt, Settings and Meta. A new reference. */
json_t *enrolment_list(const struct peerstream *ps);

extern const struct restore_rule enrolment_restore_rule;
