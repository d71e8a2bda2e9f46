/* Who may do what. A caller is admitted here by its token; each write of a limited token is then
 * judged on the records that it would change, and what the audit trail tells of is added to it. */
#pragma once

#include "base/access.h"
#include "store/actor.h"

/* How the audit trail names those who have no stored token. */
#define ACTOR_ADMIN "admin"
#define ACTOR_READER "read"
#define ACTOR_ANONYMOUS "anonymous"
#define ACTOR_GATEWAY "gateway"

struct auth;
struct catalog;
struct db;

/* Before db_open(), and after catalog_new(). `files` is borrowed, and read at each call. */
NEVER_NULL struct auth *auth_new(struct db *db, const struct catalog *catalog,
                                 const struct access *files);
void auth_free(struct auth *auth); /* After db_close(), once nothing is watched. Accepts NULL. */

/* Says which nodes are gateways' own, and so never a team's to change. */
void auth_reserve_nodes(struct auth *auth, bool (*is_gateway)(void *arg, const char *node),
                        void *arg);

/* Whether a node token is for that node, in any letter case. */
bool auth_names_node(const struct auth *auth, const char *node);

struct presented {
    const char *token, *authorization; /* X-Consul-Token and Authorization, or NULL. */
    const char *address;               /* The caller's host, without a port. */
};

/* The caller, with one reference. Fails with ERR_DENIED, or with ERR_UNAVAILABLE while this member
 * cannot know whether a stored token holds. ACCESS_NONE admits anyone. */
MUST_USE struct actor *auth_admit(struct auth *auth, enum access_level needed,
                                  const struct presented *presented, struct error *err);

/* For a call that lasts, such as a parked query: `ended` is called from the loop, at most once,
 * when the actor's token is revoked or expires. NULL if that cannot happen to it. The watch is the
 * caller's to free, also from within `ended`. */
struct token_watch *token_watch_new(struct auth *auth, const struct actor *actor,
                                    void (*ended)(void *arg, const struct error *why), void *arg);
void token_watch_free(struct token_watch *watch); /* Accepts NULL. */
