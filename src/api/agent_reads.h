/* The Agent routes that read this gateway's node. agent.c lists them. */
#pragma once

#include "api/api.h"

void agent_read_self(struct request *request);
void agent_read_members(struct request *request);
void agent_read_services(struct request *request);
void agent_read_service(struct request *request);
void agent_read_checks(struct request *request);
