/* Takes each question of cluster.h to its handler: here on the leader, or else over the link. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/link.h"
#include "store/replica.h"

struct questions;

NEVER_NULL struct questions *questions_new(void);
/* Once the route is DB_REFUSES. Accepts NULL. */
void questions_free(struct questions *questions);

/* Questions go as writes do. The link is used only while following, and the first route is
 * DB_REFUSES. */
void questions_set_route(struct questions *questions, enum db_role role, struct link *link);
void questions_link_changed(struct questions *questions);

void questions_handle(struct questions *questions, const char *topic, cluster_question_fn *handle,
                      void *arg);
/* As cluster_ask(). */
void questions_ask(struct questions *questions, const char *topic, json_t *request,
                   cluster_answer_fn *done, void *arg);

/* JSON as it crosses the link, where no bytes stand for NULL. The first result is in `arena`. */
ProtobufCBinaryData question_json_pack(struct arena *arena, const json_t *value);
MUST_USE bool question_json_unpack(ProtobufCBinaryData packed, json_t **value, struct error *err);
