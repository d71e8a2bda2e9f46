#include "gateway/parts.h"

#include "auth/auth.h"
#include "catalog/views.h"
#include "checks/agent.h"
#include "grpc/channel.h"
#include "grpc/server.h"
#include "jobs/jobs.h"
#include "provision/provision.h"

/* All that can fail. */
static bool create_site(struct parts *parts, const struct gateway_options *options,
                        const struct access *access, struct error *err)
{
    struct api *api = &parts->api;

    api->db = db_new();
    api->catalog = catalog_new(api->db);
    catalog_set_failover(api->catalog, options->failover_peers, options->failover_peer_count,
                         options->merge_imports);
    api->auth = auth_new(api->db, api->catalog, access);
    api->cluster = cluster_new(&options->cluster, api->db, api->catalog, err);
    if (api->cluster == NULL)
        return false;
    cluster_share_nodes(api->cluster, api->auth);
    api->kubernetes =
        kubernetes_new(&options->kubernetes, api->db, api->catalog, api->cluster, err);
    if (api->kubernetes == NULL)
        return false;
    parts->peering_port =
        grpc_server_new(options->listen, authority_identity(cluster_authority(api->cluster)), err);
    return parts->peering_port != NULL || failure_in(err, "--listen");
}

bool parts_create(struct parts *parts, const struct gateway_options *options,
                  const struct access *access, struct error *err)
{
    struct api *api = &parts->api;

    if (!create_site(parts, options, access, err))
        return false;
    api->peerstream = peerstream_new(&options->peerstream, api->db, api->catalog, api->cluster,
                                     parts->peering_port);
    api->tunnels = tunnels_new(&options->tunnels, api->catalog, api->cluster, api->peerstream,
                               parts->peering_port);
    api->front = tunnel_front_new(&options->front, api->db, api->catalog, api->cluster,
                                  api->peerstream, api->tunnels);
    api->agent = agent_new(options->node_address, api->db, api->catalog, api->auth, api->cluster);
    api->provisioner = provisioner_new(api->db, api->catalog, api->cluster, api->peerstream);
    api->jobs = jobs_new(api->db, api->catalog, api->cluster);
    return true;
}

void parts_stop(struct parts *parts)
{
    struct api *api = &parts->api;

    tunnels_stop(api->tunnels);
    if (api->peerstream != NULL)
        peerstream_stop(api->peerstream);
    if (api->cluster != NULL)
        cluster_stop(api->cluster);
    if (api->db != NULL)
        db_close(api->db);
}

void parts_free(struct parts *parts)
{
    struct api *api = &parts->api;

    grpc_server_free(parts->peering_port);
    if (api->peerstream != NULL) {
        agent_free(api->agent);
        jobs_free(api->jobs);
        provisioner_free(api->provisioner);
        tunnel_front_free(api->front);
        tunnels_free(api->tunnels);
        peerstream_free(api->peerstream);
    }
    kubernetes_free(api->kubernetes);
    cluster_free(api->cluster);
    grpc_channels_flush();
    if (api->db != NULL) {
        auth_free(api->auth);
        catalog_free(api->catalog);
        db_free(api->db);
    }
}
