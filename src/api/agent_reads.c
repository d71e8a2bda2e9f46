#include "api/agent_reads.h"

#include <utlist.h>

#include "api/views.h"
#include "base/address.h"
#include "checks/agent.h"
#include "checks/stage.h"
#include "cluster/cluster.h"

/* Clients choose their features by it, so it is the Consul release whose API we follow. */
#define CONSUL_VERSION "1.14.0"
#define MEMBER_ALIVE 1
#define MEMBER_FAILED 4

/* NULL until the agent's first write. */
static const struct node *own_node(const struct request *request)
{
    const struct api *api = request_api(request);

    return catalog_node(api->catalog, NULL, agent_node(api->agent)->name);
}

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

void agent_read_self(struct request *request)
{
    const struct api *api = request_api(request);
    const struct node *stored = own_node(request);
    const Wire__Node *node = stored != NULL ? node_message(stored) : agent_node(api->agent);
    const char *datacenter = cluster_datacenter(api->cluster);
    json_t *meta = json_object();
    json_t *config =
        json_pack("{ss ss ss ss sb ss ss}", "Datacenter", datacenter, "PrimaryDatacenter",
                  datacenter, "NodeName", node->name, "NodeID", node->id, "Server", true, "Version",
                  CONSUL_VERSION, "PeerstreamVersion", PEERSTREAM_VERSION);

    for (size_t i = 0; i < node->n_meta; i++)
        json_object_set_new(meta, node->meta[i]->key, json_string(node->meta[i]->value));
    request_reply_json(request,
                       json_pack("{so s{} so s{} so}", "Config", config, "DebugConfig", "Member",
                                 view_member(api->cluster, cluster_self(api->cluster)), "Stats",
                                 "Meta", meta));
}

static json_t *view_agent_service(const struct request *request, const struct instance *instance)
{
    json_t *service = view_service(instance);

    json_object_set_new(service, "Datacenter",
                        json_string(cluster_datacenter(request_api(request)->cluster)));
    return service;
}

/* Takes `value`. */
static void add_admitted(const struct request *request, json_t *all, const char *id, json_t *value)
{
    if (request_admits(request, value))
        json_object_set(all, id, value);
    json_decref(value);
}

void agent_read_services(struct request *request)
{
    const struct node *node = own_node(request);
    const struct instance *instance;
    json_t *services = json_object();

    DL_FOREACH(node != NULL ? node->instances : NULL, instance)
        add_admitted(request, services, instance_service(instance)->id,
                     view_agent_service(request, instance));
    request_reply_json(request, services);
}

void agent_read_service(struct request *request)
{
    struct error err;
    const struct instance *instance =
        agent_find_service(request_api(request)->agent, request_argument(request, 0), &err);

    if (instance != NULL)
        request_reply_json(request, view_agent_service(request, instance));
    else
        request_fail(request, &err);
}

static void add_checks(const struct request *request, json_t *all, const struct check *checks,
                       const struct instance *instance)
{
    const struct check *check;

    DL_FOREACH(checks, check)
        add_admitted(request, all, check_message(check)->check->id, view_check(check, instance));
}

void agent_read_checks(struct request *request)
{
    const struct node *node = own_node(request);
    const struct instance *instance;
    json_t *checks = json_object();

    if (node != NULL) {
        add_checks(request, checks, node->checks, NULL);
        DL_FOREACH(node->instances, instance)
            add_checks(request, checks, instance->checks, instance);
    }
    request_reply_json(request, checks);
}
