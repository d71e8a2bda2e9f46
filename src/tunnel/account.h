/* Keeping the tallies. Each function but the first accepts a NULL account. */
#pragma once

#include "tunnel/partner.h"

/* For the names that a peer makes up. */
#define UNKNOWN_SERVICE "*"

/* It lives as long as its partner. */
struct account {
    struct tally tally;
    struct partner *partner;
};

/* Counts a flow as tried, and as open until it leaves. */
NEVER_NULL struct account *account_join(struct partner *partner, const char *service, bool inbound);
void account_leave(struct account **account);
void account_note_opened(struct account *account);
void account_count_bytes(struct account *account, bool to_peer, size_t len);
/* It is logged too. */
void account_note_failure(struct account *account, const struct flow_failure *why);
void account_free(void *arg);
