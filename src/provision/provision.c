#include "provision/ownership.h"
#include "provision/submissions.h"

struct provisioner *provisioner_new(struct db *db, struct catalog *catalog, struct cluster *cluster,
                                    struct peerstream *peerstream)
{
    struct provisioner *provisioner = NEW(struct provisioner);

    *provisioner = (struct provisioner){
        .db = db, .catalog = catalog, .cluster = cluster, .peerstream = peerstream
    };
    provisioner->submissions = submissions_new(provisioner);
    ownership_add_table(provisioner);
    return provisioner;
}

void provisioner_free(struct provisioner *provisioner)
{
    if (provisioner == NULL)
        return;
    applies_free(provisioner);
    map_fini(&provisioner->granted, NULL);
    submissions_free(provisioner->submissions);
    free(provisioner->bindings);
    free(provisioner);
}

static void serve_ping(struct rpc *rpc)
{
    const struct provisioner *provisioner = rpc->service;
    Peerstream__V1__PingResponse response = PEERSTREAM__V1__PING_RESPONSE__INIT;

    response.version = PEERSTREAM_VERSION;
    response.datacenter = (char *)cluster_datacenter(provisioner->cluster);
    response.node = (char *)cluster_self(provisioner->cluster)->node;
    response.knows_owners = true;
    rpc_reply(rpc, &response);
}

void provisioner_serve(struct provisioner *provisioner, const struct rpc_port *port)
{
    static const struct rpc_method methods[] = {
        { PROVISIONER_METHOD("Ping"), ACCESS_READ, RPC_TAKES(ping_request), .serve = serve_ping },
        { PROVISIONER_METHOD("Plan"), ACCESS_READ, RPC_TAKES(desired_state), .serve = serve_plan },
        { PROVISIONER_METHOD("Provision"), ACCESS_WRITE, RPC_TAKES(desired_state),
          .serve = serve_provision },
        { PROVISIONER_METHOD("Status"), ACCESS_READ, RPC_TAKES(status_request),
          .serve = serve_status },
        { 0 },
    };

    provisioner->listeners = port->listeners;
    provisioner->bindings = rpc_serve(port, methods, provisioner);
}
