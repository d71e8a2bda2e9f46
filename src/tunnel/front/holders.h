/* The instances that have tunnel ports, have had them, or want them. For ports.c only. */
#pragma once

#include "base/map.h"

struct instance;

enum holder_state {
    HOLDER_SETTLED,
    HOLDER_TO_REVIEW,
    HOLDER_PLANNED,
    HOLDER_WAITING, /* For a port to be freed, or for the leader. */
    HOLDER_STATES,
};

struct port_holder {
    struct port_holder *prev, *next; /* Among those in its state. */
    enum holder_state state;
    bool found_none_left;
    char *peer, *service, *key; /* The last is its instance_key(). */
    struct port_slot *slots;
};

/* Zeroed means empty. */
struct port_holders {
    struct map by_name;
    struct port_holder *in_state[HOLDER_STATES]; /* Oldest first. */
    size_t count_in_state[HOLDER_STATES];
};

struct port_holder *holder_find(const struct port_holders *holders, const char *peer,
                                const char *service, const char *key);
/* Makes it if need be. */
NEVER_NULL struct port_holder *holder_get(struct port_holders *holders, const char *peer,
                                          const char *service, const char *key);
/* One that settles without a slot is freed. */
void holder_enter(struct port_holders *holders, struct port_holder *holder,
                  enum holder_state state);
void holders_move(struct port_holders *holders, enum holder_state from, enum holder_state to);
void holders_fini(struct port_holders *holders);

/* Each may return NULL. `instance` is the holder's, or NULL if that is to have no ports. */

/* The one that is assigned to this port of its, or the one that was. */
struct port_slot *holder_slot(const struct port_holder *holder, const struct instance *instance,
                              const char *name, bool assigned);
/* One that it should give up. */
struct port_slot *holder_needless_slot(const struct port_holder *holder,
                                       const struct instance *instance);
/* The name of a port that has no slot. */
const char *holder_lacking_port(const struct port_holder *holder, const struct instance *instance);
