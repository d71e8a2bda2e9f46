/* A follower's connection to the leader. It redials until it is aimed elsewhere. */
#pragma once

#include "cluster/authority.h"
#include "grpc/channel.h"

struct link;

struct link_handler {
    /* link_channel() has a new answer. Calls on the old channel may linger. */
    void (*changed)(void *arg);
    /* A connection that worked has broken, and the leader's port is now closed. A refusal alone
     * proves nothing: behind a rejecting firewall, members would depose each other for ever. */
    void (*leader_gone)(void *arg, int64_t term);
};

/* The authority and the ID are borrowed. */
NEVER_NULL struct link *link_new(struct authority *authority, const char *member_id,
                                 const struct link_handler *handler, void *arg);
void link_free(struct link *link); /* Accepts NULL. */

/* A NULL address means that there is no leader to follow. */
void link_aim(struct link *link, const char *address, int64_t term);
/* NULL unless the leader has answered on it lately. */
struct grpc_channel *link_channel(const struct link *link);
/* Connects afresh, and so with the present certificate. */
void link_redial(struct link *link);
