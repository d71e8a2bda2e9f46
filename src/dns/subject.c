#include "dns/subject.h"

#include <strings.h>

#include "catalog/grants.h"
#include "catalog/views.h"

/* Past this we do not look, and say that there may be names below, which is always safe. */
#define MAX_SEARCHED ((size_t)4096)

static bool is_below(const char *name, const char *ending)
{
    size_t len = strlen(name), ending_len = strlen(ending);

    return len > ending_len && name[len - ending_len - 1] == '.' &&
           strcasecmp(name + len - ending_len, ending) == 0;
}

static bool has_node_below(const struct dns_subject *subject)
{
    const struct source *source = catalog_source(subject->zone->catalog, subject->peer);
    const struct node *node;

    if (source == NULL || map_count(&source->nodes) > MAX_SEARCHED)
        return source != NULL;
    MAP_FOREACH(&source->nodes, node) {
        if (is_below(node->name, subject->name->subject))
            return true;
    }
    return false;
}

static bool has_tag_below(const struct service *service, const char *ending)
{
    const struct instance *instance;
    size_t searched = 0;

    MAP_FOREACH(&service->instances, instance) {
        const Wire__Service *message = instance_service(instance);

        for (size_t i = 0; i < message->n_tags; i++) {
            if (is_below(message->tags[i], ending) && instance_health(instance) != HEALTH_CRITICAL)
                return true;
        }
        searched += 1 + message->n_tags;
        if (searched > MAX_SEARCHED)
            return true;
    }
    return false;
}

/* With the tag v1.2, both 2.web.service and the 2.service of _web._v1.2.service have a name below
 * them, which NXDOMAIN would deny (RFC 8020). */
static bool is_above_dotted_tag(const struct dns_subject *subject, const struct service *service)
{
    const struct dns_index *index = subject->zone->index;
    const char *tag = subject->name->tag, *dot = strrchr(tag, '.');

    return dns_index_has_last_label(index, subject->peer, subject->name->subject) ||
           (service != NULL && tag[0] != '\0' &&
            dns_index_has_last_label(index, subject->peer, dot != NULL ? dot + 1 : tag) &&
            has_tag_below(service, tag));
}

static bool find_service_at(struct dns_subject *subject, const char *peer)
{
    const struct service *service =
        catalog_service(subject->zone->catalog, peer, subject->name->subject);

    subject->peer = peer;
    subject->service = service;
    if (service != NULL && subject_any_address(subject, ADDRESS_MAIN) != NULL)
        return true;
    subject->service = NULL;
    return is_above_dotted_tag(subject, service);
}

static bool find_first_service(struct dns_subject *subject)
{
    const struct source **sources = view_sources(subject->zone->catalog, MERGED_VIEW);
    bool exists = false;

    for (size_t i = 0; sources[i] != NULL && subject->service == NULL; i++)
        exists = find_service_at(subject, sources[i]->peer) || exists;
    free(sources);
    return exists;
}

/* Our datacenter's name wins over a peer's, as with `dc` in the HTTP API. */
static bool find_site(struct dns_subject *subject)
{
    const struct dns_name *name = subject->name;

    if (name->site[0] == '\0' ||
        (!name->site_is_peer && strcasecmp(name->site, subject->zone->datacenter) == 0))
        return true;
    subject->peer = name->site;
    return catalog_knows_peer(subject->zone->catalog, name->site);
}

bool subject_find(struct dns_subject *subject, const struct dns_zone *zone,
                  const struct dns_name *name)
{
    *subject = (struct dns_subject){ .zone = zone, .name = name };
    if (!find_site(subject))
        return false;
    switch (name->kind) {
    case DNS_NAME_SERVICE:
        if (subject->peer != NULL || catalog_default_view(zone->catalog) == NULL)
            return find_service_at(subject, subject->peer);
        return find_first_service(subject);
    case DNS_NAME_FAILOVER:
        return find_first_service(subject);
    case DNS_NAME_NODE:
        subject->node = catalog_node_any_case(zone->catalog, subject->peer, name->subject);
        return subject->node != NULL || has_node_below(subject);
    default:
        return name->kind != DNS_NAME_UNKNOWN && name->kind != DNS_NAME_FOREIGN;
    }
}

void subject_each_address(const struct dns_subject *subject, enum address_kind kind,
                          bool (*take)(void *arg, const char *address), void *arg)
{
    const struct node *node = subject->node;
    const struct instance *instance;
    struct deck deck;

    if (subject->service != NULL) {
        deck_init(&deck, subject->zone->index, subject->service, subject->name->tag, kind);
        while ((instance = deck_draw(&deck)) != NULL &&
               take(arg, addresses_of_instance(instance).of[kind]))
            continue;
        deck_fini(&deck);
    } else if (node != NULL) {
        const char *address = addresses_of_node(node->source, node_message(node)).of[kind];

        if (address != NULL)
            take(arg, address);
    } else if (subject->name->kind == DNS_NAME_ADDRESS &&
               address_kind_of(subject->name->subject) == kind) {
        take(arg, subject->name->subject);
    }
}

static bool keep_first(void *arg, const char *address)
{
    *(const char **)arg = address;
    return false;
}

const char *subject_any_address(const struct dns_subject *subject, enum address_kind kind)
{
    const char *address = NULL;

    subject_each_address(subject, kind, keep_first, &address);
    return address;
}

static ldns_rdf *parse_host(const struct dns_zone *zone, ldns_rdf *host, struct dns_name *parsed)
{
    if (host != NULL)
        dns_name_parse(bytes_of(ldns_rdf_data(host), ldns_rdf_size(host)), zone->domain, parsed);
    return host;
}

/* The site from which a peer relayed this, or NULL. A peer sends each service from one source, so
 * any instance speaks for the rest. */
static const char *origin_of(const struct service *service, const struct node *node)
{
    const struct instance *instance = node != NULL ? node->instances : NULL;

    if (service != NULL) {
        MAP_FOREACH(&service->instances, instance)
            break;
    }
    return instance != NULL ? instance_relayed_from(instance) : NULL;
}

/* What was relayed means its origin's db, and the peer may send us another site's by that name.
 * A node's name does not tell whose it is. */
static bool is_at_same_origin(const struct dns_subject *subject, const struct dns_name *target)
{
    const char *origin = origin_of(subject->service, subject->node);

    if (origin == NULL || target->kind == DNS_NAME_NODE)
        return origin == NULL;

    const char *theirs =
        origin_of(catalog_service(subject->zone->catalog, subject->peer, target->subject), NULL);
    return theirs != NULL && streq(theirs, origin);
}

static bool depends_on_site(const struct dns_name *name)
{
    return is_empty(name->site) && (name->kind == DNS_NAME_SERVICE ||
                                    name->kind == DNS_NAME_FAILOVER || name->kind == DNS_NAME_NODE);
}

ldns_rdf *subject_host_name(const struct dns_subject *subject, const char *address,
                            struct dns_name *parsed)
{
    const struct dns_zone *zone = subject->zone;
    ldns_rdf *host = parse_host(zone, dns_name_new("%s", address), parsed);

    if (host == NULL || subject->peer == NULL || !depends_on_site(parsed))
        return host;
    ldns_rdf_deep_free(host);
    if (!is_at_same_origin(subject, parsed))
        return NULL;
    /* By db.service.DOMAIN or db.failover.DOMAIN a peer means its own db, and not ours. */
    host = dns_name_new("%s%s%s.%s.%s.peer.%s", parsed->tag, is_empty(parsed->tag) ? "" : ".",
                        parsed->subject, parsed->kind == DNS_NAME_NODE ? "node" : "service",
                        subject->peer, zone->domain);
    return parse_host(zone, host, parsed);
}
