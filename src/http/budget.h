/* The memory that all clients together hold in unanswered requests and unread replies. Zeroed means
 * that nothing is held. */
#pragma once

#include "http/internal.h"

#define BUDGET_SIZE (128 * MIB)

struct budget {
    size_t held;
    struct map bodies; /* How many replies share each large one, which is counted once. */
};

/* A large body fits while the budget is not spent, so the last one may overdraw it. */
bool budget_admits(const struct budget *budget, const struct blob *body);
bool refuse_over_budget(struct refusal *refusal);
/* The first takes a reference, and the second drops it. Both accept NULL. */
void budget_hold(struct budget *budget, struct blob *body);
void budget_release(struct budget *budget, struct blob *body);
