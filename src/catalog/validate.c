#include "catalog/validate.h"

#include "base/address.h"
#include "base/id.h"
#include "base/pb.h"
#include "base/text.h"
#include "catalog/catalog.h"

enum {
    MOST_PORTS = 256,
    LONGEST_PORT_NAME = 63,
    LONGEST_META_KEY = 128,
    LONGEST_META_VALUE = 512,
    HIGHEST_WEIGHT = 65535,
};

static bool name_validate(const char *what, const char *name, struct error *err)
{
    if (is_empty(name))
        return failure(err, ERR_INVALID, "the %s is empty; give one", what);
    if (strlen(name) > LONGEST_NAME)
        return failure(err, ERR_LIMIT, "the %s is over the limit of %d bytes", what, LONGEST_NAME);
    return true;
}

bool meta_pair_validate(const Wire__Pair *pair, struct error *err)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
    size_t len = strlen(pair->key);

    if (len > LONGEST_META_KEY)
        return failure(err, ERR_LIMIT, "metadata key \"%.40s...\" is over the limit of %d bytes",
                       pair->key, LONGEST_META_KEY);
    if (len == 0 || strspn(pair->key, allowed) != len)
        return failure(err, ERR_INVALID,
                       "metadata key \"%s\" must be made of letters, digits, '_' and '-'",
                       pair->key);
    if (text_has_prefix(pair->key, "consul-"))
        return failure(err, ERR_INVALID,
                       "metadata key \"%s\" begins with \"consul-\", which Consul peers refuse; "
                       "rename it",
                       pair->key);
    if (strlen(pair->value) > LONGEST_META_VALUE)
        return failure(err, ERR_LIMIT, "the value of metadata \"%s\" is over the limit of %d bytes",
                       pair->key, LONGEST_META_VALUE);
    return true;
}

static bool meta_validate(Wire__Pair *const *pairs, size_t count, struct error *err)
{
    if (count > MOST_META_PAIRS)
        return failure(err, ERR_LIMIT, "%zu pairs of metadata are over the limit of %d", count,
                       MOST_META_PAIRS);
    for (size_t i = 0; i < count; i++) {
        if (!meta_pair_validate(pairs[i], err))
            return false;
    }
    return true;
}

bool node_validate(const Wire__Node *node, struct error *err)
{
    if (!name_validate("node's name", node->name, err))
        return false;
    if (!uuid_is_valid(node->id))
        return failure(err, ERR_INVALID,
                       "node ID \"%.80s\" is not a UUID; leave it out to have one made", node->id);
    if (!meta_validate(node->meta, node->n_meta, err) || !pb_would_unpack(node, err))
        return failure_in(err, "node \"%.80s\"", node->name);
    return true;
}

static bool port_validate(int32_t port, struct error *err)
{
    if (port < 0 || port > UINT16_MAX)
        return failure(err, ERR_INVALID, "port %d is not from 0 to 65535", port);
    return true;
}

bool named_ports_validate(const Wire__Service *service, struct error *err)
{
    if (service->n_ports > MOST_PORTS)
        return failure(err, ERR_LIMIT, "%zu named ports are over the limit of %d", service->n_ports,
                       MOST_PORTS);
    for (size_t i = 0; i < service->n_ports; i++) {
        const char *name = service->ports[i]->name;

        if (is_empty(name) || strlen(name) > LONGEST_PORT_NAME)
            return failure(err, ERR_INVALID, "each of the Ports needs a name of 1 to %d bytes",
                           LONGEST_PORT_NAME);
        for (size_t j = 0; j < i; j++) {
            if (streq(service->ports[j]->name, name))
                return failure(err, ERR_INVALID, "two ports are named \"%s\"; rename one", name);
        }
        if (!port_validate(service->ports[i]->port, err))
            return false;
    }
    return true;
}

static bool addresses_validate(const Wire__Service *service, struct error *err)
{
    if (!is_empty(service->address) && host_is_wildcard(service->address))
        return failure(err, ERR_INVALID,
                       "nobody can connect to address %s; give a real one, or none for its node's",
                       service->address);
    for (size_t i = 0; i < service->n_tagged_addresses; i++) {
        const Wire__Endpoint *endpoint = service->tagged_addresses[i]->value;

        if (endpoint != NULL && !port_validate(endpoint->port, err))
            return false;
    }
    return port_validate(service->port, err) && named_ports_validate(service, err);
}

static bool weights_validate(const Wire__Weights *weights, struct error *err)
{
    if (weights != NULL && (weights->passing < 1 || weights->passing > HIGHEST_WEIGHT ||
                            weights->warning < 0 || weights->warning > HIGHEST_WEIGHT))
        return failure(err, ERR_INVALID,
                       "the passing weight must be from 1 to %d, and the warning weight from 0",
                       HIGHEST_WEIGHT);
    return true;
}

bool service_validate(const Wire__Service *service, struct error *err)
{
    if (!name_validate("service's name", service->name, err) ||
        !name_validate("service's ID", service->id, err))
        return false;
    if (!addresses_validate(service, err) || !weights_validate(service->weights, err) ||
        !meta_validate(service->meta, service->n_meta, err) || !pb_would_unpack(service, err))
        return failure_in(err, "service \"%.80s\"", service->id);
    return true;
}

bool check_validate(const Wire__Check *check, struct error *err)
{
    if (is_empty(check->id))
        return failure(err, ERR_INVALID, "a check has no ID; give it one, or a name");
    if (!pb_would_unpack(check, err))
        return failure_in(err, "check \"%.80s\"", check->id);
    return true;
}

bool is_peer_pattern(const char *pattern)
{
    if (!pattern_is_wild(pattern))
        return text_is_dns_label(pattern);
    char *example = xasprintf("%.*sx", (int)strlen(pattern) - 1, pattern);
    bool ok = text_is_dns_label(example);
    free(example);
    return ok;
}

static bool export_validate(const Stored__Export *export, struct error *err)
{
    if (!name_validate("name of an exported service", export->name, err))
        return false;
    if (!is_empty(export->from_peer) && !is_peer_pattern(export->from_peer))
        return failure(err, ERR_INVALID,
                       "FromPeer \"%.80s\" must be a peer's name (a lower-case DNS label), \"*\", "
                       "or a prefix such as \"edge-*\"",
                       export->from_peer);
    if (export->proxy_protocol && !export->tunnel)
        return failure(
            err, ERR_INVALID,
            "\"%.80s\" has ProxyProtocol without Tunnel; only a tunnel sends that header",
            export->name);
    for (size_t i = 0; i < export->n_consumers; i++) {
        if (!is_peer_pattern(export->consumers[i]))
            return failure(err, ERR_INVALID,
                           "consumer \"%.80s\" of \"%.80s\" must be a peer's name (a lower-case "
                           "DNS label), \"*\", or a prefix such as \"edge-*\"",
                           export->consumers[i], export->name);
    }
    return true;
}

bool exports_validate(const Stored__Exports *exports, struct error *err)
{
    for (size_t i = 0; i < exports->n_exports; i++) {
        if (!export_validate(exports->exports[i], err))
            return false;
    }
    return true;
}
