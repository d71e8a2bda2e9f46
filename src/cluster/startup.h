/* How a gateway comes to be a member: by its data folder, by a token, or by founding the cluster
 * with the records that it had alone. It ends with the db open on the etcd store. */
#pragma once

#include "cluster/private.h"
#include "store/etcd/store.h"

struct startup {
    /* Each is NULL until it is known, and borrowed. */
    Stored__Credentials *credentials;
    struct etcd *etcd;
    struct etcd_store *store;

    struct cluster *cluster;
    const struct startup_handler *handler;
    void *arg;
    struct arena arena;
    struct joiner *joiner;
    struct buffer own_records; /* A founder's, packed. */
    uint64_t own_index;
    int64_t founding_term;
    bool finished;
};

struct startup_handler {
    void (*store_changed)(void *arg); /* As etcd_store_options's `changed`. */
    void (*failed)(void *arg, const struct error *err);
};

/* Reads the data folder's credentials, if it has any. Even after a failure it needs its fini. */
MUST_USE bool startup_init(struct startup *startup, struct cluster *cluster,
                           const struct startup_handler *handler, void *arg, struct error *err);
MUST_USE bool startup_begin(struct startup *startup, struct error *err);

/* For whenever the store or the election has changed, once the store has been current. `term` is
 * the one that this member holds, or zero. On failure the gateway cannot go on. */
MUST_USE bool startup_advance(struct startup *startup, int64_t term, struct error *err);

/* The first ends a join that is under way. The second comes after db_close(). */
void startup_stop(struct startup *startup);
void startup_fini(struct startup *startup);
