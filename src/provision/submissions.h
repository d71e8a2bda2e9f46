/* What Provision has submitted, and which peers have confirmed it. The leader asks the streams and
 * stores what it learns, so every member can answer, and no confirmation is lost with a link. */
#pragma once

#include "provision/plan.h"

NEVER_NULL struct submissions *submissions_new(struct provisioner *provisioner);
void submissions_free(struct submissions *submissions);

/* Adds the plan's submission to its batch, and drops the oldest if there are too many. */
void submissions_add(const struct submissions *submissions, const char *token,
                     const struct plan *plan);

/* The results below are in `arena`, and borrow from the records until the next commit. */
MUST_USE bool submissions_status(const struct submissions *submissions, const char *token,
                                 struct arena *arena, Peerstream__V1__StatusResponse *status,
                                 struct error *err);
void submissions_list_unconfirmed(const struct submissions *submissions, struct arena *arena,
                                  Peerstream__V1__ProvisionResponse *response);
