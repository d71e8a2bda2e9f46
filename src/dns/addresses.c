#include "dns/addresses.h"

#include "base/address.h"

enum address_kind address_kind_of(const char *address)
{
    if (!host_is_ip(address))
        return ADDRESS_NAME;
    return strchr(address, ':') != NULL ? ADDRESS_IPV6 : ADDRESS_IPV4;
}

static struct dns_addresses only(const char *address)
{
    struct dns_addresses addresses = { .of[ADDRESS_MAIN] = address };

    addresses.of[address_kind_of(address)] = address;
    return addresses;
}

/* A tagged address gives a dual-stack host the family that its main address is not. A host name
 * gets none, since it is a CNAME for every type (RFC 1034, section 3.6.2). */
static void add_tagged(struct dns_addresses *addresses, const struct source *source,
                       const char *tag, const char *address)
{
    bool is_wan = source->settings.use_wan_addresses;
    enum address_kind kind;

    if (!is_empty(addresses->of[ADDRESS_NAME]))
        return;
    if (streq(tag, is_wan ? "wan_ipv4" : "lan_ipv4"))
        kind = ADDRESS_IPV4;
    else if (streq(tag, is_wan ? "wan_ipv6" : "lan_ipv6"))
        kind = ADDRESS_IPV6;
    else
        return;
    if (addresses->of[kind] == NULL && address_kind_of(address) == kind)
        addresses->of[kind] = address;
}

static void add_those_of_node(struct dns_addresses *addresses, const struct source *source,
                              const Wire__Node *node)
{
    for (size_t i = 0; i < node->n_tagged_addresses; i++)
        add_tagged(addresses, source, node->tagged_addresses[i]->key,
                   node->tagged_addresses[i]->value);
}

struct dns_addresses addresses_of_node(const struct source *source, const Wire__Node *node)
{
    struct dns_addresses addresses = only(node_address(source, node));

    add_those_of_node(&addresses, source, node);
    return addresses;
}

struct dns_addresses addresses_of_instance(const struct instance *instance)
{
    const struct source *source = instance->service->source;
    const Wire__Service *service = instance_service(instance);
    const char *own = instance_endpoint(instance).address;
    struct dns_addresses addresses =
        only(is_empty(own) ? node_address(source, instance_node(instance)) : own);

    for (size_t i = 0; i < service->n_tagged_addresses; i++) {
        const Wire__TaggedAddress *tagged = service->tagged_addresses[i];

        if (tagged->value != NULL)
            add_tagged(&addresses, source, tagged->key, tagged->value->address);
    }
    if (is_empty(service->address))
        add_those_of_node(&addresses, source, instance_node(instance));
    return addresses;
}
