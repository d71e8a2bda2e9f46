/* This member's lease in etcd. It is renewed while it is wanted, and replaced if it has expired. */
#pragma once

#include "base/clock.h"
#include "store/etcd/client.h"

/* Long enough to outlast an election among etcd's own members. */
#define LEASE_TIME (3 * SECOND)

struct lease {
    int64_t id;         /* Zero while there is none. */
    int64_t renewed_at; /* By our clock, and no later than by etcd's. */

    struct etcd *etcd;
    struct etcd_call *call;
    struct timer *timer;
    int64_t asked_at;
    void (*changed)(void *arg);
    void *arg;
};

void lease_init(struct lease *lease, struct etcd *etcd, void (*changed)(void *arg), void *arg);
void lease_fini(struct lease *lease);

/* One that is not wanted is left to expire. It is wanted at first. */
void lease_set_wanted(struct lease *lease, bool wanted);
/* Deletes the keys that hang on it, and takes no new one. `id` is zero once that is done. */
void lease_revoke(struct lease *lease);
