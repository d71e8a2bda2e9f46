/* Nodes and instances. views_checks.c has their checks. */
#include "api/views.h"

void write_indexes(struct writer *w, const struct record *record)
{
    write_number(w, "CreateIndex", record ? (int64_t)record->create_index : 0);
    write_number(w, "ModifyIndex", record ? (int64_t)record->modify_index : 0);
}

static void write_pairs(struct writer *w, const char *key, Wire__Pair *const *pairs, size_t count)
{
    write_object(w, key);
    for (size_t i = 0; i < count; i++)
        write_string(w, pairs[i]->key, pairs[i]->value);
    write_object_end(w);
}

static void write_pairs_or_null(struct writer *w, const char *key, Wire__Pair *const *pairs,
                                size_t count)
{
    if (count == 0)
        write_null(w, key);
    else
        write_pairs(w, key, pairs, count);
}

static void write_locality(struct writer *w, const char *key, const Wire__Locality *locality)
{
    if (locality == NULL)
        return;
    write_object(w, key);
    write_string(w, "Region", locality->region);
    write_string(w, "Zone", locality->zone);
    write_object_end(w);
}

static void write_node_fields(struct writer *w, const struct source *source, const Wire__Node *node,
                              const char *meta_key)
{
    write_string(w, "ID", node->id);
    write_string(w, "Node", node->name);
    write_string(w, "Address", node_address(source, node));
    write_string(w, "Datacenter", node->datacenter);
    write_unless_empty(w, "PeerName", source->peer);
    write_pairs_or_null(w, "TaggedAddresses", node->tagged_addresses, node->n_tagged_addresses);
    write_pairs_or_null(w, meta_key, node->meta, node->n_meta);
    write_locality(w, "Locality", node->locality);
}

void write_node(struct writer *w, const char *key, const void *item)
{
    const struct node *node = item;

    write_object(w, key);
    write_node_fields(w, node->source, node_message(node), "Meta");
    write_indexes(w, node_record(node));
    write_object_end(w);
}

static void write_endpoints(struct writer *w, const char *key, const Wire__Service *service)
{
    if (service->n_tagged_addresses == 0)
        return;
    write_object(w, key);
    for (size_t i = 0; i < service->n_tagged_addresses; i++) {
        const Wire__Endpoint *endpoint = service->tagged_addresses[i]->value;

        write_object(w, service->tagged_addresses[i]->key);
        write_string(w, "Address", endpoint ? endpoint->address : "");
        write_number(w, "Port", endpoint ? endpoint->port : 0);
        write_object_end(w);
    }
    write_object_end(w);
}

static void write_weights(struct writer *w, const char *key, const Wire__Weights *weights)
{
    write_object(w, key);
    write_number(w, "Passing", weights ? weights->passing : 1);
    write_number(w, "Warning", weights ? weights->warning : 1);
    write_object_end(w);
}

static void write_proxy(struct writer *w, const char *key, const Wire__Proxy *proxy)
{
    write_object(w, key);
    if (proxy != NULL) {
        write_unless_empty(w, "DestinationServiceName", proxy->destination_name);
        write_unless_empty(w, "DestinationServiceID", proxy->destination_id);
    }
    write_string(w, "Mode", "");
    write_pairs(w, "MeshGateway", NULL, 0);
    write_pairs(w, "Expose", NULL, 0);
    write_object_end(w);
}

static void write_connect(struct writer *w, const char *key, const Wire__Connect *connect)
{
    const Wire__PeerMeta *meta = connect ? connect->peer_meta : NULL;

    write_object(w, key);
    if (connect != NULL && connect->native)
        write_bool(w, "Native", true);
    if (meta != NULL) {
        write_object(w, "PeerMeta");
        write_strings(w, "SNI", meta->sni, meta->n_sni);
        write_strings(w, "SpiffeID", meta->spiffe_ids, meta->n_spiffe_ids);
        write_string(w, "Protocol", meta->protocol);
        write_object_end(w);
    }
    write_object_end(w);
}

void write_service(struct writer *w, const char *key, const void *item)
{
    const struct instance *instance = item;
    const Wire__Service *service = instance_service(instance);
    const char *peer = instance->service->source->peer;
    struct endpoint endpoint = instance_endpoint(instance);

    write_object(w, key);
    write_unless_empty(w, "Kind", service->kind);
    write_string(w, "ID", service->id);
    write_string(w, "Service", instance->service->name);
    write_strings(w, "Tags", service->tags, service->n_tags);
    write_string(w, "Address", endpoint.address);
    write_endpoints(w, "TaggedAddresses", service);
    write_pairs_or_null(w, "Meta", service->meta, service->n_meta);
    write_number(w, "Port", endpoint.port);
    write_unless_empty(w, "SocketPath", service->socket_path);
    write_weights(w, "Weights", service->weights);
    write_bool(w, "EnableTagOverride", service->enable_tag_override);
    write_locality(w, "Locality", service->locality);
    write_proxy(w, "Proxy", service->proxy);
    write_connect(w, "Connect", service->connect);
    write_string(w, "PeerName", peer ? peer : "");
    write_indexes(w, instance->record);
    write_object_end(w);
}

static void write_checks(struct writer *w, const char *key, const void *instance)
{
    struct shown_checks checks = checks_of_instance(instance);

    write_list(w, key);
    for (size_t i = 0; i < checks.count; i++)
        write_check(w, NULL, &checks.items[i]);
    write_list_end(w);
    free(checks.items);
}

void write_health_entry(struct writer *w, const char *key, const void *item)
{
    const struct instance *instance = item;
    const struct source *source = instance->service->source;

    write_object(w, key);
    write_object(w, "Node");
    write_node_fields(w, source, instance_node(instance), "Meta");
    write_indexes(w, source->peer ? instance->record : instance->node->record);
    write_object_end(w);
    write_service(w, "Service", instance);
    write_checks(w, "Checks", instance);
    write_object_end(w);
}

void write_catalog_entry(struct writer *w, const char *key, const void *item)
{
    const struct instance *instance = item;
    const Wire__Service *service = instance_service(instance);
    struct endpoint endpoint = instance_endpoint(instance);

    write_object(w, key);
    write_node_fields(w, instance->service->source, instance_node(instance), "NodeMeta");
    write_string(w, "ServiceKind", service->kind);
    write_string(w, "ServiceID", service->id);
    write_string(w, "ServiceName", instance->service->name);
    write_strings(w, "ServiceTags", service->tags, service->n_tags);
    write_string(w, "ServiceAddress", endpoint.address);
    write_endpoints(w, "ServiceTaggedAddresses", service);
    write_weights(w, "ServiceWeights", service->weights);
    write_pairs(w, "ServiceMeta", service->meta, service->n_meta);
    write_number(w, "ServicePort", endpoint.port);
    write_string(w, "ServiceSocketPath", service->socket_path);
    write_bool(w, "ServiceEnableTagOverride", service->enable_tag_override);
    write_locality(w, "ServiceLocality", service->locality);
    write_proxy(w, "ServiceProxy", service->proxy);
    write_connect(w, "ServiceConnect", service->connect);
    write_indexes(w, instance->record);
    write_object_end(w);
}

json_t *view_service(const struct instance *instance)
{
    return written_tree(write_service, instance);
}
