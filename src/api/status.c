/* /v1/status */
#include "api/routes.h"
#include "cluster/cluster.h"

static void get_leader(struct request *request)
{
    const struct api *api = request_api(request);
    bool ready = cluster_is_ready(api->cluster) && (api->configured == NULL || *api->configured);

    request_reply_json(request, json_string(ready ? cluster_leader_address(api->cluster) : ""));
}

static void get_peers(struct request *request)
{
    size_t count;
    const struct member *members = cluster_members(request_api(request)->cluster, &count);
    json_t *addresses = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(addresses, json_string(members[i].address));
    request_reply_json(request, addresses);
}

const struct route status_routes[] = {
    /* Health probes call this one, and have no token. */
    { "GET", "/v1/status/leader", get_leader, .is_public = true, .before_ready = true },
    { .method = "GET", .path = "/v1/status/peers", .handle = get_peers },
    { 0 },
};
