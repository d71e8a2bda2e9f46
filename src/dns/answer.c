#include "dns/answer.h"

#include <stdio.h>
#include <strings.h>

#include "base/address.h"
#include "base/clock.h"
#include "catalog/catalog.h"

#define MAX_TXT 255

struct lookup {
    const struct dns_zone *zone;
    const struct dns_name *name;
    const ldns_rdf *owner; /* The name as it was asked, in its letter case. */
    ldns_rr_type type;
    struct dns_reply *reply;
    const char *peer; /* NULL for our own. */
};

static bool wants(const struct lookup *lookup, ldns_rr_type type)
{
    return lookup->type == type || lookup->type == LDNS_RR_TYPE_ANY;
}

static void add_address(const struct lookup *lookup, const char *address)
{
    ldns_rr_type type = dns_address_type(address);

    if (type != LDNS_RR_TYPE_CNAME && wants(lookup, type) &&
        dns_reply_is_new(lookup->reply, address))
        dns_reply_add(lookup->reply, dns_address_record(lookup->owner, address), NULL);
}

/* A CNAME must stand alone, so a host name is given only where there is no other answer. */
static void add_alias(const struct lookup *lookup, const char *address)
{
    bool applies = wants(lookup, LDNS_RR_TYPE_A) || wants(lookup, LDNS_RR_TYPE_AAAA) ||
                   wants(lookup, LDNS_RR_TYPE_CNAME);

    if (!applies || lookup->reply->answer_count > 0 || host_is_ip(address))
        return;
    ldns_rdf *host = dns_name_new("%s", address);
    if (host != NULL)
        dns_reply_add(lookup->reply, dns_record_new(lookup->owner, LDNS_RR_TYPE_CNAME, host, NULL),
                      NULL);
}

static const char *address_of_node(const struct node *node)
{
    return node_address(node->source, node_message(node));
}

static const char *address_of_instance(const struct instance *instance)
{
    const char *own = instance_endpoint(instance).address;

    return is_empty(own) ? node_address(instance->service->source, instance_node(instance)) : own;
}

/* The node's name, if asking for it would lead to this address. */
static ldns_rdf *node_name(const struct lookup *lookup, const char *name, const char *ip)
{
    const struct dns_zone *zone = lookup->zone;
    const struct node *node = catalog_node_any_case(zone->catalog, lookup->peer, name);

    if (node == NULL || !streq(address_of_node(node), ip))
        return NULL;
    if (lookup->peer != NULL)
        return dns_name_new("%s.node.%s.peer.%s", name, lookup->peer, zone->domain);
    return dns_name_new("%s.node.%s.%s", name, zone->datacenter, zone->domain);
}

/* NULL if the address is neither an IP address nor a host name. */
static ldns_rdf *target_of(const struct lookup *lookup, const struct instance *instance)
{
    const struct dns_zone *zone = lookup->zone;
    const char *address = address_of_instance(instance);
    ldns_rdf *target = NULL;
    char hex[33];

    if (!dns_address_label(address, hex))
        return dns_name_new("%s", address);
    if (is_empty(instance_endpoint(instance).address))
        target = node_name(lookup, instance_node(instance)->name, address);
    if (target == NULL && lookup->peer == NULL)
        target = dns_name_new("%s.addr.%s.%s", hex, zone->datacenter, zone->domain);
    return target != NULL ? target : dns_name_new("%s.addr.%s", hex, zone->domain);
}

static ldns_rdf *number_field(int32_t value)
{
    return allocated(
        ldns_native2rdf_int16(LDNS_RDF_TYPE_INT16, (uint16_t)MIN(MAX(value, 0), UINT16_MAX)));
}

static int32_t weight_of(const struct instance *instance)
{
    const Wire__Weights *weights = instance_service(instance)->weights;

    if (weights == NULL)
        return 1;
    return instance_health(instance) == HEALTH_PASSING ? weights->passing : weights->warning;
}

static void add_srv(const struct lookup *lookup, const struct instance *instance)
{
    const char *address = address_of_instance(instance);
    int32_t port = instance_endpoint(instance).port;
    ldns_rdf *target;

    if (!dns_reply_is_new(lookup->reply, address_text(address, (unsigned)port).text) ||
        (target = target_of(lookup, instance)) == NULL)
        return;
    char *key = allocated(ldns_rdf2str(target));
    ldns_rr *glue =
        dns_reply_is_new(lookup->reply, key) ? dns_address_record(target, address) : NULL;
    free(key);
    dns_reply_add(lookup->reply,
                  dns_record_new(lookup->owner, LDNS_RR_TYPE_SRV, number_field(1),
                                 number_field(weight_of(instance)), number_field(port), target,
                                 NULL),
                  glue);
}

static bool has_tag(const Wire__Service *service, const char *tag)
{
    for (size_t i = 0; i < service->n_tags; i++)
        if (strcasecmp(service->tags[i], tag) == 0)
            return true;
    return false;
}

/* A service's instances, to be drawn at random. A reply seldom holds all of a large one, so only
 * those that are drawn are looked at. */
struct deck {
    const struct instance **cards;
    size_t count;
};

static struct deck deck_of(const struct service *service)
{
    struct deck deck = { xcalloc(map_count(&service->instances), sizeof(void *)), 0 };
    const struct instance *instance;

    MAP_FOREACH(&service->instances, instance)
        deck.cards[deck.count++] = instance;
    return deck;
}

/* The next that is fit to give out, or NULL. */
static const struct instance *draw(struct deck *deck, const char *tag)
{
    while (deck->count > 0) {
        size_t place = random_below(deck->count);
        const struct instance *instance = deck->cards[place];

        deck->cards[place] = deck->cards[--deck->count];
        if ((is_empty(tag) || has_tag(instance_service(instance), tag)) &&
            instance_health(instance) != HEALTH_CRITICAL)
            return instance;
    }
    return NULL;
}

static bool answer_service(const struct lookup *lookup)
{
    const struct service *service =
        catalog_service_any_case(lookup->zone->catalog, lookup->peer, lookup->name->subject);
    const struct instance *instance;
    const char *host_name = NULL;
    bool found = false;

    if (service == NULL)
        return false;
    struct deck deck = deck_of(service);
    while (!dns_reply_is_full(lookup->reply) &&
           (instance = draw(&deck, lookup->name->tag)) != NULL) {
        const char *address = address_of_instance(instance);

        found = true;
        if (lookup->type == LDNS_RR_TYPE_SRV)
            add_srv(lookup, instance);
        else if (host_is_ip(address))
            add_address(lookup, address);
        else
            host_name = address;
    }
    if (host_name != NULL)
        add_alias(lookup, host_name);
    free(deck.cards);
    return found;
}

static bool answer_failover(struct lookup *lookup)
{
    const struct dns_zone *zone = lookup->zone;
    bool found = answer_service(lookup);

    for (size_t i = 0; i < zone->failover_peer_count && !found; i++) {
        lookup->peer = zone->failover_peers[i];
        found = answer_service(lookup);
    }
    return found;
}

/* KEY=VALUE, as in RFC 1464. A pair that is too long for one string is left out. */
static void add_txt(const struct lookup *lookup, const Wire__Pair *pair)
{
    char string[1 + MAX_TXT + 1];
    int len = snprintf(string + 1, sizeof(string) - 1, "%s=%s", pair->key, pair->value);

    if (len > MAX_TXT)
        return;
    string[0] = (char)len;
    ldns_rdf *text = allocated(ldns_rdf_new_frm_data(LDNS_RDF_TYPE_STR, (size_t)len + 1, string));
    dns_reply_add(lookup->reply, dns_record_new(lookup->owner, LDNS_RR_TYPE_TXT, text, NULL), NULL);
}

static bool answer_node(const struct lookup *lookup)
{
    const struct node *node =
        catalog_node_any_case(lookup->zone->catalog, lookup->peer, lookup->name->subject);

    if (node == NULL)
        return false;
    const Wire__Node *message = node_message(node);
    add_address(lookup, address_of_node(node));
    if (wants(lookup, LDNS_RR_TYPE_TXT))
        for (size_t i = 0; i < message->n_meta && !dns_reply_is_full(lookup->reply); i++)
            add_txt(lookup, message->meta[i]);
    add_alias(lookup, address_of_node(node));
    return true;
}

static ldns_rdf *seconds_field(int64_t ms)
{
    return allocated(ldns_native2rdf_int32(LDNS_RDF_TYPE_INT32, (uint32_t)(ms / SECOND)));
}

ldns_rr *dns_soa_record(const struct dns_zone *zone)
{
    ldns_rdf *apex = allocated(dns_name_new("%s", zone->domain));
    /* Serial, refresh, retry, expiry, and how long a resolver may remember an absence. */
    ldns_rr *soa =
        dns_record_new(apex, LDNS_RR_TYPE_SOA, allocated(dns_name_new("ns.%s", zone->domain)),
                       allocated(dns_name_new("hostmaster.%s", zone->domain)),
                       seconds_field(clock_wall()), seconds_field(HOUR), seconds_field(10 * MINUTE),
                       seconds_field(DAY), seconds_field(0), NULL);

    ldns_rdf_deep_free(apex);
    return soa;
}

static void answer_apex(const struct lookup *lookup)
{
    const struct node *self = catalog_node(lookup->zone->catalog, NULL, lookup->zone->node);

    if (wants(lookup, LDNS_RR_TYPE_SOA))
        dns_reply_add(lookup->reply, dns_soa_record(lookup->zone), NULL);
    if (!wants(lookup, LDNS_RR_TYPE_NS) || self == NULL)
        return;
    ldns_rdf *server = node_name(lookup, self->name, address_of_node(self));
    if (server != NULL)
        dns_reply_add(lookup->reply, dns_record_new(lookup->owner, LDNS_RR_TYPE_NS, server, NULL),
                      dns_address_record(server, address_of_node(self)));
}

/* Our datacenter's name wins over a peer's, as with `dc` in the HTTP API. */
static bool find_site(struct lookup *lookup)
{
    const struct dns_name *name = lookup->name;

    if (is_empty(name->site) ||
        (!name->site_is_peer && strcasecmp(name->site, lookup->zone->datacenter) == 0))
        return true;
    lookup->peer = name->site;
    return catalog_knows_peer(lookup->zone->catalog, name->site);
}

bool dns_answer(const struct dns_zone *zone, const struct dns_name *name, const ldns_rr *question,
                struct dns_reply *reply)
{
    struct lookup lookup = {
        .zone = zone,
        .name = name,
        .owner = ldns_rr_owner(question),
        .type = ldns_rr_get_type(question),
        .reply = reply,
    };

    if (!find_site(&lookup))
        return false;
    switch (name->kind) {
    case DNS_NAME_SERVICE:
        return answer_service(&lookup);
    case DNS_NAME_FAILOVER:
        return answer_failover(&lookup);
    case DNS_NAME_NODE:
        return answer_node(&lookup);
    case DNS_NAME_ADDRESS:
        add_address(&lookup, name->subject);
        return true;
    case DNS_NAME_APEX:
        answer_apex(&lookup);
        return true;
    default:
        return name->kind == DNS_NAME_INTERIOR;
    }
}
