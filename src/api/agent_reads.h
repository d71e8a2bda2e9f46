/* The Agent routes that only read. Their table is in agent.c. */
#pragma once

#include "api/api.h"
#include "catalog/catalog.h"

void agent_read_self(struct request *request);
void agent_read_version(struct request *request);
void agent_read_members(struct request *request);
void agent_read_services(struct request *request);
void agent_read_service(struct request *request);
void agent_read_checks(struct request *request);
void agent_read_health_by_id(struct request *request);
void agent_read_health_by_name(struct request *request);

/* The node that the request is about. NULL until that one's first write. */
const struct node *agent_request_node(const struct request *request);
/* As the agent shows them. New references; the arguments are view_check()'s. */
json_t *agent_view_service(const struct request *request, const struct instance *instance);
json_t *agent_view_check(const struct check *check, const struct instance *instance,
                         size_t *tags_spent);
