#include "http/agent_reads.h"

#include <utlist.h>

#include "base/address.h"
#include "checks/agent.h"
#include "checks/stage.h"
#include "cluster/cluster.h"
#include "http/views.h"

/* Clients choose their features by it, so it is the Consul release whose API we follow. */
#define CONSUL_VERSION "1.14.0"
#define MEMBER_ALIVE 1

/* NULL until the agent's first write. */
static const struct node *own_node(const struct request *request)
{
    const struct api *api = request_api(request);

    return catalog_node(api->catalog, NULL, agent_node(api->agent)->name);
}

static json_t *view_member(const struct api *api, const Wire__Node *node)
{
    struct address advertised;
    struct error err;

    if (!address_parse(cluster_self(api->cluster)->address, &advertised, &err))
        advertised.port = 0;
    return json_pack("{ss ss si s{ss ss} si}", "Name", node->name, "Addr", node->address, "Port",
                     advertised.port, "Tags", "dc", node->datacenter, "role", "consul", "Status",
                     MEMBER_ALIVE);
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
    request_reply_json(request, json_pack("{so s{} so s{} so}", "Config", config, "DebugConfig",
                                          "Member", view_member(api, node), "Stats", "Meta", meta));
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
