/* A follower's connection to the leader. It redials until it is aimed elsewhere. */
#pragma once

#include "cluster/authority.h"
#include "grpc/channel.h"

struct leader_link;

struct leader_link_handler {
    /* leader_link_channel() has a new answer. Calls on the old channel may linger. */
    void (*changed)(void *arg);
    /* A connection that worked has broken, and the leader's port is now closed. A refusal alone
     * proves nothing: behind a rejecting firewall, members would depose each other for ever. */
    void (*leader_gone)(void *arg, int64_t term);
};

/* The authority and the ID are borrowed. */
NEVER_NULL struct leader_link *leader_link_new(struct authority *authority, const char *member_id,
                                               const struct leader_link_handler *handler,
                                               void *arg);
void leader_link_free(struct leader_link *link); /* Accepts NULL. */

/* A NULL address means that there is no leader to follow. */
void leader_link_aim(struct leader_link *link, const char *address, int64_t term);
/* NULL unless the leader has answered on it lately. */
struct grpc_channel *leader_link_channel(const struct leader_link *link);
/* Connects afresh, and so with the present certificate. */
void leader_link_redial(struct leader_link *link);
