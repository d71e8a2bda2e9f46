/* What the agent says of itself. */
#include <utlist.h>

#include "api/agent_reads.h"
#include "base/address.h"
#include "checks/agent.h"
#include "cluster/cluster.h"

/* Clients choose their features by it, so it is the Consul release whose API we follow. */
#define CONSUL_VERSION "1.14.0"
#define MEMBER_ALIVE 1
#define MEMBER_FAILED 4

/* In the terms of Consul's gossip, where every gateway is a server. */
static json_t *view_member(const struct cluster *cluster, const struct member *member)
{
    struct address address;
    struct error err;

    if (!address_parse(member->address, &address, &err))
        address = (struct address){ 0 };
    return json_pack("{ss ss si s{ss ss ss} si}", "Name", member->node, "Addr", address.host,
                     "Port", address.port, "Tags", "dc", cluster_datacenter(cluster), "role",
                     "consul", "build", CONSUL_VERSION, "Status",
                     member->alive ? MEMBER_ALIVE : MEMBER_FAILED);
}

void agent_read_members(struct request *request)
{
    const struct cluster *cluster = request_api(request)->cluster;
    size_t count;
    const struct member *members = cluster_members(cluster, &count);
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, view_member(cluster, &members[i]));
    request_reply_json(request, list);
}

static json_t *count_text(size_t count)
{
    return json_sprintf("%zu", count);
}

/* What `consul info` prints: groups of names, whose values are all text. */
static json_t *view_stats(const struct cluster *cluster, const struct node *node)
{
    size_t members, services = 0, checks = 0;
    const struct instance *instance;
    const struct check *check;

    cluster_members(cluster, &members);
    DL_COUNT(node != NULL ? node->checks : NULL, check, checks);
    DL_FOREACH(node != NULL ? node->instances : NULL, instance) {
        services++;
        DL_FOREACH(instance->checks, check)
            checks++;
    }
    return json_pack("{s{so so} s{ss ss} s{ss ss ss so}}", "agent", "services",
                     count_text(services), "checks", count_text(checks), "build", "version",
                     CONSUL_VERSION, "peerstream_version", PEERSTREAM_VERSION, "consul", "server",
                     "true", "leader", cluster_is_leader(cluster) ? "true" : "false", "leader_addr",
                     cluster_leader_address(cluster), "members", count_text(members));
}

void agent_read_self(struct request *request)
{
    const struct api *api = request_api(request);
    const struct node *stored = agent_request_node(request);
    const Wire__Node node = stored != NULL ? *node_message(stored) : agent_node(api->agent);
    const char *datacenter = cluster_datacenter(api->cluster);
    const struct member *member = cluster_self(api->cluster);
    bool is_gateway = streq(node.name, member->node);
    json_t *meta = json_object();
    json_t *config =
        json_pack("{ss ss ss ss sb ss ss}", "Datacenter", datacenter, "PrimaryDatacenter",
                  datacenter, "NodeName", node.name, "NodeID", node.id, "Server", is_gateway,
                  "Version", CONSUL_VERSION, "PeerstreamVersion", PEERSTREAM_VERSION);
    json_t *shown = view_member(api->cluster, member);

    if (!is_gateway) {
        json_object_set_new(shown, "Name", json_string(node.name));
        json_object_set_new(shown, "Addr", json_string(node.address));
        json_object_set_new(json_object_get(shown, "Tags"), "role", json_string("node"));
    }
    for (size_t i = 0; i < node.n_meta; i++)
        json_object_set_new(meta, node.meta[i]->key, json_string(node.meta[i]->value));
    request_reply_json(request,
                       json_pack("{so s{} so so so}", "Config", config, "DebugConfig", "Member",
                                 shown, "Stats", view_stats(api->cluster, stored), "Meta", meta));
}

void agent_read_version(struct request *request)
{
    request_reply_json(request, json_pack("{ss ss ss ss ss}", "SHA", "", "BuildDate", "",
                                          "HumanVersion", CONSUL_VERSION, "FIPS", "",
                                          "PeerstreamVersion", PEERSTREAM_VERSION));
}
