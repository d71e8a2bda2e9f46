/* Takes each question of cluster.h to its handler: here on the leader, or else over the link. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/leader_link.h"
#include "store/replica.h"

struct leader_desk;

NEVER_NULL struct leader_desk *leader_desk_new(const struct db *db);
/* Once the route is DB_REFUSES. Accepts NULL. */
void leader_desk_free(struct leader_desk *desk);

/* Questions go as writes do. The link is used only while following, and the first route is
 * DB_REFUSES. */
void leader_desk_set_route(struct leader_desk *desk, enum db_role role, struct leader_link *link);
void leader_desk_link_changed(struct leader_desk *desk);

void leader_desk_handle(struct leader_desk *desk, const char *topic, cluster_question_fn *handle,
                        void *arg);
/* As cluster_ask(). */
void leader_desk_ask(struct leader_desk *desk, const char *topic, json_t *request,
                     cluster_answer_fn *done, void *arg);

/* JSON as it crosses the link, where no bytes stand for NULL. The first result is in `arena`. */
ProtobufCBinaryData question_json_pack(struct arena *arena, const json_t *value);
MUST_USE bool question_json_unpack(ProtobufCBinaryData packed, json_t **value, struct error *err);
