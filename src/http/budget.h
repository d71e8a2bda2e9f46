/* The memory that all clients together hold in unanswered requests and unread replies. Zeroed means
 * that nothing is held. */
#pragma once

#include "base/bytes.h"
#include "base/map.h"
#include "http/status.h"

#define BUDGET_SIZE (128 * MIB)

struct http_budget {
    size_t held;
    struct map bodies; /* How many replies share each large one, which is counted once. */
};

/* Whether holding it, which may be NULL, would take more of the budget. */
bool budget_would_grow(const struct http_budget *budget, const struct blob *body);
bool refuse_over_budget(struct http_refusal *refusal);
/* The first takes a reference, and the second drops it. Both accept NULL. */
void budget_hold(struct http_budget *budget, struct blob *body);
void budget_release(struct http_budget *budget, struct blob *body);
