/* What Provision has submitted, and which peers have confirmed it. The leader asks the streams and
 * stores what it learns, so every member can answer, and no confirmation is lost with a link. */
#pragma once

#include "provision/plan.h"

NEVER_NULL struct submissions *submissions_new(struct provisioner *provisioner);
void submissions_free(struct submissions *submissions);

/* Who has to confirm what, as it is drawn up from a plan. Zeroed means not begun. */
struct submission_draft {
    Stored__Submission *submission;
    struct map_cursor services;
    uint32_t *positions; /* Of each of the plan's peers in the submission, plus one; or zero. */
    struct map alike;    /* The first Awaited with each set of peers. */
    size_t pairs;
};

/* Whether more steps are needed. */
bool submission_draft_step(struct submission_draft *draft, struct plan *plan);
void submission_draft_fini(struct submission_draft *draft);

/* Adds the finished draft to the plan's batch, and drops the oldest if there are too many. */
void submissions_add(const struct submissions *submissions, const char *token,
                     const struct submission_draft *draft, const struct plan *plan);

/* The results below are in `arena`, and borrow from the records until the next commit. */
MUST_USE bool submissions_status(const struct submissions *submissions, const char *token,
                                 struct arena *arena, Peerstream__V1__StatusResponse *status,
                                 struct error *err);
void submissions_list_unconfirmed(const struct submissions *submissions, const char *owner,
                                  struct arena *arena, Peerstream__V1__ProvisionResponse *response);
