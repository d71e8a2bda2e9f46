/* The inside of a cluster, for the files of this folder. */
#pragma once

#include "base/arena.h"
#include "cluster/cluster.h"
#include "cluster/roster.h"
#include "store/replica.h"

struct cluster {
    struct cluster_options options;
    struct db *db;
    const struct auth *auth; /* May be NULL. */
    struct data_folder *folder;
    struct authority *authority;
    struct roster roster;
    struct leader_desk *desk;
    struct lost_members *lost;
    struct membership *membership; /* NULL for a lone gateway. */
    char *node, *datacenter;

    /* What the watchers were last told. */
    bool ready, leads;
    struct member self, *members;
    size_t member_count;
    struct arena member_memory;

    struct cluster_watcher *watchers;
    struct timer *review;
    bool running, roots_changed;
    size_t doubtful_joins; /* Under way, with a token that this member does not expect. */
};

/* Looks at everything again, later in this turn of the loop, and tells the watchers what is new. */
void cluster_review(struct cluster *cluster);
