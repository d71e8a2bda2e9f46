/* The records of who is a member, who was, and who may join; and the writes that change them. */
#pragma once

#include "base/map.h"
#include "cluster_records.pb-c.h"
#include "store/db.h"

/* The values are borrowed until the next commit. */
struct roster {
    struct map members, removed; /* Stored__Member by ID. */
    struct map invitations;      /* Records by key. */
    void (*changed)(void *arg);  /* A member came, moved or went. The records have not settled. */
    void *arg;
};

/* Adds its tables to the db. */
void roster_init(struct roster *roster, struct db *db, void (*changed)(void *arg), void *arg);
void roster_fini(struct roster *roster);

/* Fails with ERR_DENIED unless a present member has this ID. */
MUST_USE const Stored__Member *roster_member(const struct roster *roster, const char *id,
                                             struct error *err);
/* NULL unless a present member has this name. */
const Stored__Member *roster_find_node(const struct roster *roster, const char *node);
/* NULL unless this secret was issued, and has not been cleared away since it expired. */
const Stored__Invitation *roster_find_invitation(const struct roster *roster, const char *secret);
/* The secret was issued, and is neither spent nor expired. */
bool roster_expects(const struct roster *roster, const char *secret);

/* The rest is for a `prepare` in this scope. */
#define ROSTER_SCOPE ((struct scope){ .area = "cluster" })

/* Clears away the expired ones too. */
MUST_USE bool roster_invite(const struct roster *roster, struct batch *batch, const char *secret,
                            int64_t expires_at_ms, struct error *err);
/* Spends the secret on `member`, whose ID is a fresh one. If the same attempt has spent it already,
 * nothing changes. Either way the invitation names the member afterwards. */
MUST_USE bool roster_admit(const struct roster *roster, struct batch *batch, const char *secret,
                           const char *attempt, const Stored__Member *member, struct error *err);
/* Records the founder, or a member's new address. */
MUST_USE bool roster_update(const struct roster *roster, struct batch *batch,
                            const Stored__Member *member, struct error *err);
void roster_remove(struct batch *batch, const Stored__Member *member);
