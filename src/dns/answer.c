#include "dns/answer.h"

#include <stdio.h>

#include "base/address.h"
#include "base/clock.h"
#include "dns/subject.h"

#define MAX_TXT 255
#define MAX_ALIASES 8   /* In one chain. */
#define MAX_FOLLOWED 64 /* SRV targets in our own domain that get an address, in one reply. */

/* The answering of one name, which is the question's or one that an alias leads to. */
struct answering {
    struct dns_subject subject;
    const ldns_rdf *owner; /* The name as it was asked, in its letter case. */
    ldns_rr_type type;
    struct dns_reply *reply;
    const struct answering *alias; /* The one that led here, or NULL. */
    ldns_rdf *next;                /* Where this one leads, if it is an alias, */
    struct dns_name next_name;     /* and what that asks for. */
    size_t followed;
};

static bool wants(const struct answering *answering, ldns_rr_type type)
{
    return answering->type == type || answering->type == LDNS_RR_TYPE_ANY;
}

static bool add_address(void *arg, const char *address)
{
    const struct answering *answering = arg;

    if (dns_reply_is_new(answering->reply, address))
        dns_reply_add(answering->reply, dns_address_record(answering->owner, address), NULL);
    return !dns_reply_is_full(answering->reply);
}

static const char *any_ip(const struct dns_subject *subject)
{
    const char *ip = subject_any_address(subject, ADDRESS_IPV4);

    return ip != NULL ? ip : subject_any_address(subject, ADDRESS_IPV6);
}

static bool closes_loop(const struct answering *answering)
{
    size_t length = 0;

    for (const struct answering *each = answering; each != NULL; each = each->alias) {
        if (ldns_dname_compare(each->owner, answering->next) == 0 || ++length > MAX_ALIASES)
            return true;
    }
    return false;
}

static bool try_alias(void *arg, const char *address)
{
    struct answering *answering = arg;

    answering->next = subject_host_name(&answering->subject, address, &answering->next_name);
    if (answering->next != NULL && closes_loop(answering)) {
        ldns_rdf_deep_free(answering->next);
        answering->next = NULL;
    }
    return answering->next == NULL && ++answering->followed < MAX_FOLLOWED;
}

/* A name has either addresses or an alias, whichever family is asked for. */
static void add_alias(struct answering *answering)
{
    bool applies = wants(answering, LDNS_RR_TYPE_A) || wants(answering, LDNS_RR_TYPE_AAAA) ||
                   wants(answering, LDNS_RR_TYPE_CNAME);

    if (applies && any_ip(&answering->subject) == NULL)
        subject_each_address(&answering->subject, ADDRESS_NAME, try_alias, answering);
    if (answering->next != NULL)
        dns_reply_add(answering->reply,
                      dns_record_new(answering->owner, LDNS_RR_TYPE_CNAME, answering->next, NULL),
                      NULL);
}

static const char *address_of_node(const struct node *node)
{
    return node_address(node->source, node_message(node));
}

/* The node's name, if asking for it would lead to this address. */
static ldns_rdf *node_name(const struct dns_subject *subject, const char *name, const char *ip)
{
    const struct dns_zone *zone = subject->zone;
    const struct node *node = catalog_node_any_case(zone->catalog, subject->peer, name);

    if (node == NULL || !streq(address_of_node(node), ip))
        return NULL;
    if (subject->peer != NULL)
        return dns_name_new("%s.node.%s.peer.%s", name, subject->peer, zone->domain);
    return dns_name_new("%s.node.%s.%s", name, zone->datacenter, zone->domain);
}

/* `hex` is the label of `ip`. */
static ldns_rdf *name_for_ip(const struct dns_subject *subject, const struct instance *instance,
                             const char *ip, const char *hex)
{
    const struct dns_zone *zone = subject->zone;
    ldns_rdf *target = NULL;

    if (is_empty(instance_endpoint(instance).address))
        target = node_name(subject, instance_node(instance)->name, ip);
    if (target == NULL && subject->peer == NULL)
        target = dns_name_new("%s.addr.%s.%s", hex, zone->datacenter, zone->domain);
    return target != NULL ? target : dns_name_new("%s.addr.%s", hex, zone->domain);
}

/* NULL unless the address is an IP address, or a name of ours that has one. */
static ldns_rr *glue_for(struct answering *answering, const ldns_rdf *target, const char *address,
                         const struct dns_name *host)
{
    char *key = allocated(ldns_rdf2str(target));
    bool is_new = dns_reply_is_new(answering->reply, key);
    struct dns_subject ours;

    free(key);
    if (is_new && host->kind != DNS_NAME_FOREIGN && answering->followed++ < MAX_FOLLOWED &&
        subject_find(&ours, answering->subject.zone, host))
        address = any_ip(&ours);
    return is_new && address != NULL ? dns_address_record(target, address) : NULL;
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

static void add_srv(struct answering *answering, const struct instance *instance)
{
    const char *address = addresses_of_instance(instance).of[ADDRESS_MAIN];
    int32_t port = instance_endpoint(instance).port;
    struct dns_name host = { .kind = DNS_NAME_FOREIGN };
    char hex[33];

    if (!dns_reply_is_new(answering->reply, address_text(address, (unsigned)port).text))
        return;
    ldns_rdf *target = dns_address_label(address, hex)
                           ? name_for_ip(&answering->subject, instance, address, hex)
                           : subject_host_name(&answering->subject, address, &host);
    if (target != NULL)
        dns_reply_add(answering->reply,
                      dns_record_new(answering->owner, LDNS_RR_TYPE_SRV, number_field(1),
                                     number_field(weight_of(instance)), number_field(port), target,
                                     NULL),
                      glue_for(answering, target, address, &host));
}

static void add_instances(struct answering *answering)
{
    const struct dns_subject *subject = &answering->subject;
    const struct instance *instance;
    struct deck deck;

    deck_init(&deck, subject->zone->index, subject->service, subject->name->tag, ADDRESS_MAIN);
    while (!dns_reply_is_full(answering->reply) && (instance = deck_draw(&deck)) != NULL)
        add_srv(answering, instance);
    deck_fini(&deck);
}

/* KEY=VALUE, as in RFC 1464. A pair that is too long for one string is left out. */
static void add_txt(const struct answering *answering, const Wire__Pair *pair)
{
    char string[1 + MAX_TXT + 1];
    int len = snprintf(string + 1, sizeof(string) - 1, "%s=%s", pair->key, pair->value);

    if (len > MAX_TXT)
        return;
    string[0] = (char)len;
    ldns_rdf *text = allocated(ldns_rdf_new_frm_data(LDNS_RDF_TYPE_STR, (size_t)len + 1, string));
    dns_reply_add(answering->reply, dns_record_new(answering->owner, LDNS_RR_TYPE_TXT, text, NULL),
                  NULL);
}

static void add_metadata(const struct answering *answering)
{
    const Wire__Node *node = node_message(answering->subject.node);

    for (size_t i = 0; i < node->n_meta && !dns_reply_is_full(answering->reply); i++)
        add_txt(answering, node->meta[i]);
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

static void add_apex(const struct answering *answering)
{
    const struct dns_zone *zone = answering->subject.zone;
    const struct node *self = catalog_node(zone->catalog, NULL, zone->node);

    if (wants(answering, LDNS_RR_TYPE_SOA))
        dns_reply_add(answering->reply, dns_soa_record(zone), NULL);
    if (!wants(answering, LDNS_RR_TYPE_NS) || self == NULL)
        return;
    ldns_rdf *server = node_name(&answering->subject, self->name, address_of_node(self));
    if (server != NULL)
        dns_reply_add(answering->reply,
                      dns_record_new(answering->owner, LDNS_RR_TYPE_NS, server, NULL),
                      dns_address_record(server, address_of_node(self)));
}

static void add_records(struct answering *answering)
{
    const struct dns_subject *subject = &answering->subject;

    if (wants(answering, LDNS_RR_TYPE_A))
        subject_each_address(subject, ADDRESS_IPV4, add_address, answering);
    if (wants(answering, LDNS_RR_TYPE_AAAA))
        subject_each_address(subject, ADDRESS_IPV6, add_address, answering);
    if (answering->type == LDNS_RR_TYPE_SRV && subject->service != NULL)
        add_instances(answering);
    if (wants(answering, LDNS_RR_TYPE_TXT) && subject->node != NULL)
        add_metadata(answering);
    if (subject->name->kind == DNS_NAME_APEX)
        add_apex(answering);
}

static enum dns_outcome answer(struct answering *answering, const struct dns_zone *zone,
                               const struct dns_name *name)
{
    struct dns_reply *reply = answering->reply;
    size_t before = reply->answer_count;

    if (!subject_find(&answering->subject, zone, name))
        return DNS_NO_NAME;
    add_records(answering);
    if (reply->answer_count == before)
        add_alias(answering);
    if (answering->next == NULL || answering->next_name.kind == DNS_NAME_FOREIGN ||
        wants(answering, LDNS_RR_TYPE_CNAME))
        return reply->answer_count > before ? DNS_ANSWERED : DNS_NO_DATA;

    struct answering next = {
        .owner = answering->next, .type = answering->type, .reply = reply, .alias = answering
    };
    return answer(&next, zone, &answering->next_name);
}

enum dns_outcome dns_answer(const struct dns_zone *zone, const struct dns_name *name,
                            const ldns_rr *question, struct dns_reply *reply)
{
    struct answering answering = { .owner = ldns_rr_owner(question),
                                   .type = ldns_rr_get_type(question),
                                   .reply = reply };

    return answer(&answering, zone, name);
}
