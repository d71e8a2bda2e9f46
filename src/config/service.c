#include "base/address.h"
#include "base/map.h"
#include "base/text.h"
#include "catalog/pairs.h"
#include "config/fields.h"

/* From "Token" on they are skipped. */
static const char *const service_keys[] = {
    "ID",
    "Name",
    "Service",
    "Kind",
    "Tags",
    "Address",
    "Port",
    "Ports",
    "SocketPath",
    "TaggedAddresses",
    "Meta",
    "Weights",
    "EnableTagOverride",
    "Locality",
    "Proxy",
    "Connect",
    "Check",
    "Checks",
    "Token",
    "ContentHash",
    "Datacenter",
    "PeerName",
    COMMON_KEYS,
    NULL,
};

static bool read_endpoint(struct reader *reader, const struct map_member *member,
                          Wire__TaggedAddress *tagged)
{
    static const char *const keys[] = { "Address", "Port", NULL };
    const json_t *block = member->value;

    if (json_array_size(block) == 1)
        block = json_array_get(block, 0);
    wire__tagged_address__init(tagged);
    tagged->key = member->key;
    tagged->value = ARENA_NEW(reader->arena, Wire__Endpoint);
    wire__endpoint__init(tagged->value);
    if (!json_is_object(block))
        return reader_refuse(
            reader, member->object, member->key,
            "the tagged address \"%.80s\" must be an object with an address and a port",
            member->key);
    return read_only_keys(reader, block, keys) &&
           read_string(reader, block, "Address", &tagged->value->address) &&
           read_number(reader, block, "Port", UINT16_MAX, &tagged->value->port);
}

static bool read_tagged_addresses(struct reader *reader, const json_t *object,
                                  Wire__Service *service)
{
    struct members members;

    if (!read_members(reader, object, "TaggedAddresses", &members))
        return false;
    service->tagged_addresses = ARENA_ARRAY(reader->arena, Wire__TaggedAddress *, members.count);
    service->n_tagged_addresses = members.count;
    for (size_t i = 0; i < members.count; i++) {
        service->tagged_addresses[i] = ARENA_NEW(reader->arena, Wire__TaggedAddress);
        if (!read_endpoint(reader, &members.items[i], service->tagged_addresses[i]))
            return false;
    }
    tagged_addresses_normalise(service->tagged_addresses, &service->n_tagged_addresses);
    return true;
}

static bool read_weights(struct reader *reader, const json_t *object, Wire__Service *service)
{
    static const char *const keys[] = { "Passing", "Warning", NULL };
    Wire__Weights *weights = ARENA_NEW(reader->arena, Wire__Weights);
    const json_t *block = NULL;

    wire__weights__init(weights);
    weights->passing = weights->warning = 1;
    service->weights = weights;
    if (!read_block(reader, object, "Weights", &block))
        return false;
    if (is_unset(block))
        return true;
    if (!read_only_keys(reader, block, keys) ||
        !read_number(reader, block, "Passing", UINT16_MAX, &weights->passing) ||
        !read_number(reader, block, "Warning", UINT16_MAX, &weights->warning))
        return false;
    return weights->passing > 0 ||
           reader_refuse(reader, block, "Passing", "the passing weight must be at least 1");
}

/* There is no service mesh here, so only what names a proxy's service is kept. */
static bool read_proxy(struct reader *reader, const json_t *object, Wire__Service *service)
{
    const json_t *block = NULL;

    if (!read_block(reader, object, "Proxy", &block))
        return false;
    if (is_unset(block))
        return true;
    service->proxy = ARENA_NEW(reader->arena, Wire__Proxy);
    wire__proxy__init(service->proxy);
    return read_string(reader, block, "DestinationServiceName",
                       &service->proxy->destination_name) &&
           read_string(reader, block, "DestinationServiceID", &service->proxy->destination_id);
}

static bool read_connect(struct reader *reader, const json_t *object, Wire__Service *service)
{
    static const char *const keys[] = { "Native", "SidecarService", "PeerMeta", NULL };
    const json_t *block = NULL;

    if (!read_block(reader, object, "Connect", &block))
        return false;
    if (is_unset(block))
        return true;
    service->connect = ARENA_NEW(reader->arena, Wire__Connect);
    wire__connect__init(service->connect);
    return read_only_keys(reader, block, keys) &&
           read_bool(reader, block, "Native", &service->connect->native);
}

static bool read_identity(struct reader *reader, const json_t *object, Wire__Service *service)
{
    if (!read_name(reader, object, "Name", "Service", &service->name))
        return false;
    if (is_empty(service->name))
        return reader_refuse(reader, object, NULL, "the service has no name; add \"Name\"");
    if (pattern_is_wild(service->name))
        return failure(reader->err, ERR_INVALID,
                       "a service's name cannot end with '*', which exports take for a pattern");
    service->id = service->name;
    return read_name(reader, object, "ID", NULL, &service->id) &&
           read_string(reader, object, "Kind", &service->kind);
}

static bool read_named_port(struct reader *reader, const json_t *block, struct map *names,
                            Wire__NamedPort *port)
{
    static const char *const keys[] = { "Name", "Port", "Default", NULL };

    wire__named_port__init(port);
    if (!read_only_keys(reader, block, keys) ||
        !read_name(reader, block, "Name", NULL, &port->name) ||
        !read_number(reader, block, "Port", UINT16_MAX, &port->port) ||
        !read_bool(reader, block, "Default", &port->is_default))
        return false;
    if (is_empty(port->name) || port->port == 0)
        return reader_refuse(reader, block, NULL, "each of the ports needs a name and a port");
    return map_put(names, port->name, port) == NULL ||
           reader_refuse(reader, block, "Name", "two ports are named \"%.80s\"; rename one",
                         port->name);
}

/* It is the one that says so, or else the one that `port` repeats, or else the first. */
static bool choose_default_port(struct reader *reader, const json_t *object, Wire__Service *service)
{
    Wire__NamedPort *chosen = NULL;

    for (size_t i = 0; i < service->n_ports; i++) {
        if (service->ports[i]->is_default && chosen != NULL)
            return reader_refuse(reader, object, "Ports",
                                 "only one of the ports can be the default");
        if (service->ports[i]->is_default)
            chosen = service->ports[i];
    }
    for (size_t i = 0; chosen == NULL && i < service->n_ports; i++) {
        if (service->port == 0 || service->port == service->ports[i]->port)
            chosen = service->ports[i];
    }
    if (chosen == NULL || (service->port != 0 && service->port != chosen->port))
        return reader_refuse(reader, object, "Port",
                             "the port %d is not the default one of the ports; leave it out",
                             service->port);
    chosen->is_default = true;
    service->port = chosen->port;
    return true;
}

static bool read_ports(struct reader *reader, const json_t *object, Wire__Service *service)
{
    struct blocks blocks = { 0 };
    struct map names = { 0 };
    bool ok = read_blocks(reader, object, "Ports", &blocks);

    service->ports = ARENA_ARRAY(reader->arena, Wire__NamedPort *, blocks.count);
    service->n_ports = blocks.count;
    for (size_t i = 0; ok && i < blocks.count; i++) {
        service->ports[i] = ARENA_NEW(reader->arena, Wire__NamedPort);
        ok = read_named_port(reader, blocks.items[i], &names, service->ports[i]);
    }
    map_fini(&names, NULL);
    return ok && (blocks.count == 0 || choose_default_port(reader, object, service));
}

static bool read_location(struct reader *reader, const json_t *object, Wire__Service *service)
{
    if (!read_name(reader, object, "Address", NULL, &service->address))
        return false;
    if (host_is_wildcard(service->address))
        return failure(reader->err, ERR_INVALID,
                       "nobody can reach a service at %s; give its real address, or none",
                       service->address);
    return read_number(reader, object, "Port", UINT16_MAX, &service->port) &&
           read_ports(reader, object, service) &&
           read_string(reader, object, "SocketPath", &service->socket_path) &&
           read_tagged_addresses(reader, object, service) &&
           read_locality(reader, object, &service->locality);
}

bool read_service(struct reader *reader, const json_t *object, Wire__Service **result)
{
    Wire__Service *service = *result = ARENA_NEW(reader->arena, Wire__Service);

    wire__service__init(service);
    return read_only_keys(reader, object, service_keys) && read_tenancy(reader, object) &&
           read_identity(reader, object, service) && read_location(reader, object, service) &&
           read_strings(reader, object, "Tags", &service->tags, &service->n_tags) &&
           read_meta(reader, object, "Meta", &service->meta, &service->n_meta) &&
           read_bool(reader, object, "EnableTagOverride", &service->enable_tag_override) &&
           read_weights(reader, object, service) && read_proxy(reader, object, service) &&
           read_connect(reader, object, service);
}
