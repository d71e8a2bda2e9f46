/* Nodes and instances. views_checks.c has their checks. */
#include "api/views.h"

#include <ctype.h>

#include "base/text.h"

#define LONGEST_CHARACTER 4 /* In UTF-8. */

static const Wire__Node *show_node(struct shown_row *shown)
{
    const struct row *row = shown->row;

    if (row->node == NULL) {
        wire__node__init(&shown->bare_node);
        shown->bare_node.name = (char *)row->bare_name;
        return &shown->bare_node;
    }
    if (row->group->source.peer == NULL)
        return record_message(row->node);
    return ((const Stored__Import *)record_message(row->node))->entry->node;
}

static const Wire__Service *show_service(const struct row *row)
{
    if (row->instance == NULL)
        return NULL;
    if (row->group->source.peer == NULL)
        return ((const Stored__Instance *)record_message(row->instance))->service;
    return ((const Stored__Import *)record_message(row->instance))->entry->service;
}

void show_row(struct shown_row *shown, const struct row *row)
{
    shown->row = row;
    shown->node = show_node(shown);
    shown->service = show_service(row);
    show_checks(shown);
}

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

/* Prometheus makes one label of keys that differ only in their punctuation. */
static bool reads_as_peer_key(const char *key)
{
    static const char before[] = "peerstream", after[] = "peer";

    return text_has_prefix(key, before) && text_has_suffix(key, after) &&
           strlen(key) >= strlen(PEER_META_KEY) &&
           strlen(key) <= strlen(before) + LONGEST_CHARACTER + strlen(after) &&
           !isalnum((unsigned char)key[strlen(before)]);
}

/* What a peer has put under our key must not pass for its name. */
static void write_service_meta(struct writer *w, const char *key, const struct shown_row *shown)
{
    const struct row_group *group = shown->row->group;

    write_object(w, key);
    for (size_t i = 0; i < shown->service->n_meta; i++) {
        const Wire__Pair *pair = shown->service->meta[i];

        if (!group->names_peer || !reads_as_peer_key(pair->key))
            write_string(w, pair->key, pair->value);
    }
    if (group->names_peer)
        write_string(w, PEER_META_KEY, group->source.peer);
    write_object_end(w);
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

static void write_node_fields(struct writer *w, const struct shown_row *shown, const char *meta_key)
{
    const struct source *source = &shown->row->group->source;
    const Wire__Node *node = shown->node;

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
    const struct shown_row *shown = item;

    write_object(w, key);
    write_node_fields(w, shown, "Meta");
    write_indexes(w, shown->row->node);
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

static void write_ports(struct writer *w, const char *key, const Wire__Service *service)
{
    if (service->n_ports == 0)
        return;
    write_list(w, key);
    for (size_t i = 0; i < service->n_ports; i++) {
        write_object(w, NULL);
        write_string(w, "Name", service->ports[i]->name);
        write_number(w, "Port", service->ports[i]->port);
        write_bool(w, "Default", service->ports[i]->is_default);
        write_object_end(w);
    }
    write_list_end(w);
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
    const struct shown_row *shown = item;
    const struct source *source = &shown->row->group->source;
    const Wire__Service *service = shown->service;
    struct endpoint endpoint = service_endpoint(source, shown->node, service);

    write_object(w, key);
    write_unless_empty(w, "Kind", service->kind);
    write_string(w, "ID", service->id);
    write_string(w, "Service", service->name);
    write_strings(w, "Tags", service->tags, service->n_tags);
    write_string(w, "Address", endpoint.address);
    write_endpoints(w, "TaggedAddresses", service);
    if (service->n_meta == 0 && !shown->row->group->names_peer)
        write_null(w, "Meta");
    else
        write_service_meta(w, "Meta", shown);
    write_number(w, "Port", endpoint.port);
    write_ports(w, "Ports", service);
    write_unless_empty(w, "SocketPath", service->socket_path);
    write_weights(w, "Weights", service->weights);
    write_bool(w, "EnableTagOverride", service->enable_tag_override);
    write_locality(w, "Locality", service->locality);
    write_proxy(w, "Proxy", service->proxy);
    write_connect(w, "Connect", service->connect);
    write_string(w, "PeerName", source->peer ? source->peer : "");
    write_indexes(w, shown->row->instance);
    write_object_end(w);
}

void begin_health_entry(struct writer *w, const char *key, const struct shown_row *shown)
{
    write_object(w, key);
    write_node(w, "Node", shown);
    write_service(w, "Service", shown);
    write_list(w, "Checks");
}

void end_health_entry(struct writer *w)
{
    write_list_end(w);
    write_object_end(w);
}

void write_health_entry(struct writer *w, const char *key, const void *item)
{
    const struct shown_row *shown = item;

    begin_health_entry(w, key, shown);
    for (size_t i = 0; i < shown->check_count; i++)
        write_check(w, NULL, &(struct shown_check){ shown, i });
    end_health_entry(w);
}

void write_catalog_entry(struct writer *w, const char *key, const void *item)
{
    const struct shown_row *shown = item;
    const Wire__Service *service = shown->service;
    struct endpoint endpoint = service_endpoint(&shown->row->group->source, shown->node, service);

    write_object(w, key);
    write_node_fields(w, shown, "NodeMeta");
    write_string(w, "ServiceKind", service->kind);
    write_string(w, "ServiceID", service->id);
    write_string(w, "ServiceName", service->name);
    write_strings(w, "ServiceTags", service->tags, service->n_tags);
    write_string(w, "ServiceAddress", endpoint.address);
    write_endpoints(w, "ServiceTaggedAddresses", service);
    write_weights(w, "ServiceWeights", service->weights);
    write_service_meta(w, "ServiceMeta", shown);
    write_number(w, "ServicePort", endpoint.port);
    write_ports(w, "ServicePorts", service);
    write_string(w, "ServiceSocketPath", service->socket_path);
    write_bool(w, "ServiceEnableTagOverride", service->enable_tag_override);
    write_locality(w, "ServiceLocality", service->locality);
    write_proxy(w, "ServiceProxy", service->proxy);
    write_connect(w, "ServiceConnect", service->connect);
    write_indexes(w, shown->row->instance);
    write_object_end(w);
}

json_t *view_service(const struct instance *instance)
{
    const struct row_group group = row_group_of(instance->service->source, instance->service->key);
    const struct row row = row_of_instance(&group, instance);
    struct shown_row shown;

    show_row(&shown, &row);

    json_t *view = written_tree(write_service, &shown);
    if (shown.service->n_meta == 0) /* Consul's agent has {} where its catalog has null. */
        json_object_set_new(view, "Meta", json_object());
    return view;
}
