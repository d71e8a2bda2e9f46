/* A cluster's store: a log of commits in etcd, which the leader writes and every member follows.
 * layout.h describes it. */
#pragma once

#include "store/etcd/client.h"
#include "store/etcd/seal.h"
#include "store/store.h"

struct etcd_store;

/* Copied. The client is borrowed until the store is closed. */
struct etcd_store_options {
    struct etcd *etcd;
    const char *cluster_id;
    struct seal_key key;
    bool no_compaction;

    /* Something that the functions below report has changed. It must not call back in. */
    void (*changed)(void *arg);
    /* What etcd holds cannot be read; ERR_CONFLICT means that it is another cluster's. The store
     * tries again in a moment. */
    void (*unreadable)(void *arg, const struct error *err);
    void *arg;
};

NEVER_NULL struct etcd_store *etcd_store_new(const struct etcd_store_options *options);
/* For db_open(), which then owns it. */
struct store *etcd_store_base(struct etcd_store *store);

/* It has read all that etcd held a moment ago, and is watching for more. */
bool etcd_store_is_current(const struct etcd_store *store);
/* The prefix holds a cluster. False until it has first been current. */
bool etcd_store_is_founded(const struct etcd_store *store);

/* A key under OFFICE. These are seen in order with the commits: a member that sees itself elected
 * has applied all that its predecessors wrote. */
struct office {
    int64_t created_at; /* A revision. */
    int64_t lease;
    char holder[];
};

/* NULL if absent. Borrowed until the next turn of the loop. */
const struct office *etcd_store_office(const struct etcd_store *store, const char *name);

/* Lets it write for as long as the leader key is the one that was created at this revision. Zero
 * stops it, and fails the commit in flight. It also stops by itself, when that key goes or a
 * commit fails, and must not be given the same fence again. */
void etcd_store_set_fence(struct etcd_store *store, int64_t fence);
int64_t etcd_store_fence(const struct etcd_store *store);

/* With a fence, on an empty prefix: gives it its first records, which it then receives. `packed` is
 * a whole commit with this index, from commit_pack(), and is borrowed until it is received. */
void etcd_store_found(struct etcd_store *store, uint64_t index, struct bytes packed);
