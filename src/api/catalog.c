/* /v1/catalog */
#include <strings.h>
#include <utlist.h>

#include "api/blocking.h"
#include "api/listing/listing.h"
#include "api/routes.h"
#include "catalog/write.h"
#include "cluster/cluster.h"
#include "config/definitions.h"

static void get_services(struct request *request)
{
    listing_serve(request, &service_tags_layout);
}

static void get_service(struct request *request)
{
    listing_serve(request, &catalog_entries_layout);
}

static void get_nodes(struct request *request)
{
    listing_serve(request, &nodes_layout);
}

static void get_node(struct request *request)
{
    listing_serve(request, &node_by_id_layout);
}

static void get_node_services(struct request *request)
{
    listing_serve(request, &node_as_list_layout);
}

static void answer_datacenters(struct request *request, void *arg UNUSED)
{
    const struct api *api = request_api(request);
    const char *own = cluster_datacenter(api->cluster);
    const char **peers = catalog_peers(api->catalog);
    json_t *names = json_pack("[s]", own);

    for (size_t i = 0; peers[i] != NULL; i++) {
        if (!streq(peers[i], own))
            json_array_append_new(names, json_string(peers[i]));
    }
    free(peers);
    request_reply_json(request, names);
}

static void get_datacenters(struct request *request)
{
    blocking_read(request, (struct interest){ .peering = EVERY_PEERING }, answer_datacenters, NULL);
}

/* A registration or a removal, in its request's arena. */
struct catalog_change {
    struct request *request;
    struct registration registration;
    char *node, *service_id, *check_id;
    struct catalog_change *prev, *next; /* In `registering`. */
};

static struct catalog_change *registering; /* Submitted and not yet done. */

static void reply_true(void *arg, const struct error *err)
{
    const struct catalog_change *change = arg;

    request_on_answer(change->request, err ? NULL : json_true(), err);
}

static bool check_datacenter(const struct request *request, const char *given, struct error *err)
{
    const char *own = cluster_datacenter(request_api(request)->cluster);

    if (!is_empty(given) && strcasecmp(given, own) != 0)
        return failure(err, ERR_INVALID,
                       "Datacenter is \"%.80s\", but only \"%s\" can be written to here", given,
                       own);
    return true;
}

static bool read_registration(struct request *request, struct registration *registration,
                              struct error *err)
{
    struct reader reader = { .arena = request_arena(request), .err = err };
    const json_t *body = request_json(request, err);
    struct registration_definition definition;

    if (body == NULL || !registration_definition_read(&reader, body, &definition) ||
        !check_datacenter(request, definition.node->datacenter, err))
        return false;
    definition.node->datacenter =
        arena_strdup(reader.arena, cluster_datacenter(request_api(request)->cluster));
    *registration = (struct registration){
        .node = definition.node,
        .keep_node = definition.skip_node_update,
        .service = definition.service,
        .checks = definition.checks,
        .check_count = definition.check_count,
        .origin = STORED__ORIGIN__ORIGIN_CATALOG,
    };
    return true;
}

static bool prepare_register(void *arg, struct batch *batch, struct error *err)
{
    const struct catalog_change *change = arg;

    return catalog_register(request_api(change->request)->catalog, batch, &change->registration,
                            err);
}

/* Whether another node may be getting the same ID just now. Only the leader can rule that out. */
static bool id_is_contested(const struct api *api, const Wire__Node *node,
                            const struct node *present)
{
    const struct catalog_change *other;

    if (is_empty(node->id))
        return false;
    DL_FOREACH(registering, other) {
        const Wire__Node *rival = other->registration.node;

        if (strcasecmp(rival->id, node->id) == 0 && !streq(rival->name, node->name))
            return true;
    }
    return !cluster_is_leader(api->cluster) &&
           (present == NULL || strcasecmp(node_message(present)->id, node->id) != 0);
}

/* Wide enough that no write in the same commit can give another node this name or this ID. */
static struct scope scope_of(struct request *request, const struct registration *registration)
{
    const struct api *api = request_api(request);
    const struct node *present = catalog_node(api->catalog, NULL, registration->node->name);

    if (id_is_contested(api, registration->node, present))
        return (struct scope){ .area = NULL };
    if (present == NULL)
        return node_scope(request_arena(request), registration->node->name, NULL);
    return registration_scope(request_arena(request), registration);
}

static void register_done(void *arg, const struct error *err)
{
    struct catalog_change *change = arg;

    DL_DELETE(registering, change);
    reply_true(change, err);
}

static void put_register(struct request *request)
{
    static const struct write_ops ops = { .prepare = prepare_register, .done = register_done };
    struct catalog_change *change = ARENA_NEW(request_arena(request), struct catalog_change);
    struct error err;

    change->request = request;
    if (!read_registration(request, &change->registration, &err)) {
        request_fail(request, &err);
        return;
    }
    DL_APPEND(registering, change);
    db_submit(request_api(request)->db, scope_of(request, &change->registration), &ops, change);
}

/* A misspelt "ServiceID" would otherwise remove the whole node. */
static bool read_removal(struct request *request, struct catalog_change *change, struct error *err)
{
    static const char *const keys[] = { "Node",    "ServiceID", "CheckID",   "Datacenter",
                                        "Address", "Namespace", "Partition", "WriteRequest",
                                        "Token",   NULL };
    const json_t *body = request_json(request, err);
    char *datacenter = NULL;

    if (body == NULL || !json_only_keys(body, keys, err) ||
        !json_get_string(body, "Node", &change->node, err) ||
        !json_get_string(body, "ServiceID", &change->service_id, err) ||
        !json_get_string(body, "CheckID", &change->check_id, err) ||
        !json_get_string(body, "Datacenter", &datacenter, err))
        return false;
    if (is_empty(change->node))
        return failure(err, ERR_INVALID, "Node is missing; name the node to remove from");
    return check_datacenter(request, datacenter, err);
}

static bool prepare_deregister(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct catalog_change *change = arg;
    const struct catalog *catalog = request_api(change->request)->catalog;

    if (!is_empty(change->service_id))
        catalog_remove_instance(batch, catalog_instance(catalog, change->node, change->service_id));
    if (!is_empty(change->check_id))
        catalog_remove_check(batch, catalog_check(catalog, change->node, change->check_id));
    if (is_empty(change->service_id) && is_empty(change->check_id))
        catalog_remove_node(batch, catalog_node(catalog, NULL, change->node));
    return true;
}

static void put_deregister(struct request *request)
{
    static const struct write_ops ops = { .prepare = prepare_deregister, .done = reply_true };
    struct arena *arena = request_arena(request);
    struct catalog_change *change = ARENA_NEW(arena, struct catalog_change);
    struct error err;

    change->request = request;
    if (!read_removal(request, change, &err)) {
        request_fail(request, &err);
        return;
    }
    bool one_instance = !is_empty(change->service_id) && is_empty(change->check_id);
    db_submit(request_api(request)->db,
              node_scope(arena, change->node, one_instance ? change->service_id : NULL), &ops,
              change);
}

const struct route catalog_routes[] = {
    { .method = "PUT",
      .path = "/v1/catalog/register",
      .handle = put_register,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/catalog/deregister",
      .handle = put_deregister,
      .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/catalog/datacenters", .handle = get_datacenters },
    { "GET", "/v1/catalog/services", get_services, .filter_shape = catalog_entry_shape },
    { "GET", "/v1/catalog/service/**", get_service, .filter_shape = catalog_entry_shape },
    { "GET", "/v1/catalog/nodes", get_nodes, .filter_shape = node_shape },
    { "GET", "/v1/catalog/node/**", get_node, .filter_shape = service_shape },
    { "GET", "/v1/catalog/node-services/**", get_node_services, .filter_shape = service_shape },
    { 0 },
};
