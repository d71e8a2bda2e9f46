/* What the files of this folder share. */
#pragma once

#include "catalog/catalog.h"
#include "cluster/cluster.h"
#include "jobs/jobs.h"
#include "provision/list.h"
#include "provision_records.pb-c.h"

struct jobs {
    struct db *db;
    struct catalog *catalog;
    struct cluster *cluster;
    struct auth *auth; /* Once it serves. */

    struct tasks *tasks;
    struct followers *followers;
    struct rpc_binding *bindings;
};

static inline struct jobs *jobs_of(const struct rpc *rpc)
{
    return rpc->service;
}

void serve_acquire_job(struct rpc *rpc);
void serve_update_job(void *jobs, struct grpc_call *call);
void serve_store_log(void *jobs, struct grpc_call *call);
void serve_complete_job(struct rpc *rpc);
void serve_cancel_job(struct rpc *rpc);
void serve_list_jobs(struct rpc *rpc);
void serve_get_log(struct rpc *rpc);
void serve_get_state_update(struct rpc *rpc);
