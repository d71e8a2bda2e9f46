/* Who a write is made for. Whatever takes a call from outside enters its actor around the handler.
 * db_submit() remembers the present one and enters it again around `prepare` and `done`, so nothing
 * in between passes it on. Work that goes on after a timer or another's answer holds the actor and
 * enters it itself. With none, the gateway acts on its own behalf. */
#pragma once

#include "base/base.h"

/* Counted, and never changed once shared. It owns its strings. */
struct actor {
    char *name;    /* For the audit trail: a token's name, or such as "peer shop-1". */
    char *address; /* The host that it calls from, or "". */
    /* The rest is NULL or false except for a token from `token create`. */
    char *token_id;
    bool is_limited;           /* It is not an admin, so its writes are judged. */
    char *node, *node_address; /* Of a node token. The address defaults to the one above. */
    size_t references;
};

/* Without limits, and with one reference. The strings are copied. */
NEVER_NULL struct actor *actor_new(const char *name, const char *address);
/* All of these accept NULL. */
struct actor *actor_hold(struct actor *actor);
void actor_release(struct actor *actor);

struct actor *actor_present(void);
/* Borrows it until the caller enters the one that this returns again. */
struct actor *actor_enter(struct actor *actor);
