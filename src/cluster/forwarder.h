/* A follower's side of a write: sends what it prepared to the leader, and waits for the outcome to
 * arrive through the store. proposals.c is the leader's side. */
#pragma once

#include "cluster/leader_link.h"
#include "store/replica.h"

struct forwarder;

/* Installs itself in the db. The link is borrowed. */
NEVER_NULL struct forwarder *forwarder_new(struct db *db, struct leader_link *link);
/* Fails the writes that it holds. Accepts NULL. */
void forwarder_free(struct forwarder *forwarder);

void forwarder_link_changed(struct forwarder *forwarder);
/* After db_set_role(), with the same role. */
void forwarder_set_role(struct forwarder *forwarder, enum db_role role);
