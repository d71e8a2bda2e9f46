/* What a member keeps in its data folder, so that a restart needs no token. */
#pragma once

#include "base/arena.h"
#include "cluster.pb-c.h"
#include "cluster/cluster.h"

/* All of these are in `arena`. Where `options` say how to reach etcd, that replaces what was
 * remembered or received. */

/* Leaves *credentials NULL if there is no such file. Refuses options that give the member another
 * name or datacenter. */
MUST_USE bool credentials_load(struct arena *arena, const char *path,
                               const struct cluster_options *options,
                               Stored__Credentials **credentials, struct error *err);
/* For the first member of a new cluster. */
NEVER_NULL Stored__Credentials *
credentials_invent(struct arena *arena, const struct cluster_options *options, const char *node);
MUST_USE Stored__Credentials *credentials_of_reply(struct arena *arena,
                                                   const Cluster__JoinReply *reply,
                                                   const struct cluster_options *options,
                                                   const char *node, struct error *err);

MUST_USE bool credentials_save(const Stored__Credentials *credentials, const char *path,
                               struct error *err);
