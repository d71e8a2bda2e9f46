/* What the files of this folder share. */
#pragma once

#include "catalog/catalog.h"
#include "cluster/cluster.h"
#include "provision/list.h"
#include "provision/messages.h"
#include "provision/provision.h"
#include "provision_records.pb-c.h"

struct provisioner {
    struct db *db;
    struct catalog *catalog;
    struct cluster *cluster;
    struct peerstream *peerstream;
    const struct listeners *listeners; /* Once it serves. */

    struct map granted;    /* The records of each owner's grants. */
    struct apply *applies; /* Those that are not freed yet. */
    struct submissions *submissions;
    struct rpc_binding *bindings;
};

void serve_plan(struct rpc *rpc);
void serve_provision(struct rpc *rpc);
void serve_status(struct rpc *rpc);
/* Those that have ended, and would be freed in slices. */
void applies_free(struct provisioner *provisioner);
