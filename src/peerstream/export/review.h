/* Keeps what each ledger is granted in step with the exports. A change gives the ledgers that it
 * concerns a shared list of names to look at again, and they do so in slices. */
#pragma once

#include "base/slices.h"
#include "peerstream/export/ledger.h"

struct reviewer {
    struct sliced_work *work;
    struct ledger *waiting;
    struct map listings; /* By a grant's from_peer: an agenda of the services there. */
    uint64_t names_reviewed;
};

void reviewer_init(struct reviewer *reviewer);
void reviewer_fini(struct reviewer *reviewer);
/* Services have come or gone. */
void reviewer_forget_listings(struct reviewer *reviewer);

/* An agenda is a blob made with these two. The second adds the names that a grant is about. */
void agenda_add_name(struct buffer *agenda, const char *name);
void agenda_add_grant(struct buffer *agenda, const struct grant *grant);

/* The first review, of everything. It waits until the peer has spoken, since only then is the form
 * known that it takes. Call it as often as you like. */
void review_all(struct ledger *ledger);
/* Takes a reference of its own. */
void review_later(struct ledger *ledger, struct blob *agenda);
void review_abandon(struct ledger *ledger);

/* A draft peer may hold these from an earlier stream. Those no longer exported get a DELETE. */
void review_leftovers(struct ledger *ledger, char *const *services, size_t count);

/* Resuming, under the extension. A message that was not asked for is ignored. */
void review_summary(struct ledger *ledger, const Wire__Summary *summary);
void review_inventory(struct ledger *ledger, const Wire__Inventory *inventory);
