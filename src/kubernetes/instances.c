#include "kubernetes/instances.h"

#include <utlist.h>

#include "catalog/pairs.h"

/* An endpoint in one slice, and then all that is known of that address. */
struct kube_sighting {
    struct kube_endpoint endpoint;
    const struct kube_object *source;
    bool is_second_family;
    const char *second_address;
    Wire__NamedPort **ports; /* Shared by the endpoints of a slice, so never changed. */
    size_t port_count;
};

struct kube_sightings {
    struct arena *arena;
    const struct kube_object *service;
    struct kube_sighting *items;
    size_t count;
};

static bool has_port(const struct kube_sighting *sighting, const char *name)
{
    for (size_t i = 0; i < sighting->port_count; i++)
        if (streq(sighting->ports[i]->name, name))
            return true;
    return false;
}

static void add_port(struct arena *arena, struct kube_sighting *to, const char *name,
                     int32_t number)
{
    if (to->port_count == KUBE_MAX_PORTS || has_port(to, name))
        return;

    Wire__NamedPort *port = ARENA_NEW(arena, Wire__NamedPort);
    wire__named_port__init(port);
    port->name = arena_strdup(arena, name);
    port->port = number;
    port->is_default = to->port_count == 0;
    to->ports[to->port_count++] = port;
}

static void add_ports_named(struct arena *arena, struct kube_sighting *to,
                            const struct kube_sighting *from, const char *name)
{
    for (size_t i = 0; i < from->port_count; i++)
        if (name == NULL || streq(from->ports[i]->name, name))
            add_port(arena, to, from->ports[i]->name, from->ports[i]->port);
    for (size_t i = 0; i < from->source->port_count; i++)
        if (name == NULL || streq(from->source->ports[i].name, name))
            add_port(arena, to, from->source->ports[i].name, from->source->ports[i].number);
}

/* Gives `to` a new list, of its ports and those of `other`. A slice's are in no particular order,
 * so the Service says which is first. */
static void gather_ports(const struct kube_sightings *all, struct kube_sighting *to,
                         const struct kube_sighting *other)
{
    const struct kube_sighting before = *to;

    to->ports = ARENA_ARRAY(all->arena, Wire__NamedPort *,
                            MAX(before.port_count, before.source->port_count) + other->port_count);
    to->port_count = 0;
    for (size_t i = 0; i <= all->service->port_count; i++) {
        const char *name = i < all->service->port_count ? all->service->ports[i].name : NULL;

        add_ports_named(all->arena, to, &before, name);
        if (other->port_count > 0)
            add_ports_named(all->arena, to, other, name);
    }
}

static void add_source(struct kube_sightings *all, const struct kube_object *source)
{
    struct kube_sighting shared = {
        .source = source,
        .is_second_family = streq(source->type, all->service->prefers_ipv6 ? "IPv4" : "IPv6"),
    };

    gather_ports(all, &shared, &(struct kube_sighting){ 0 });
    for (size_t i = 0; i < source->endpoint_count; i++) {
        shared.endpoint = source->endpoints[i];
        all->items[all->count++] = shared;
    }
}

/* Where slices disagree, the result must not depend on the order in which we heard of them. */
static int compare_addresses(const void *a, const void *b)
{
    const struct kube_sighting *one = a, *other = b;
    int order = strcmp(one->endpoint.address, other->endpoint.address);

    if (order == 0)
        order = other->endpoint.ready - one->endpoint.ready;
    return order != 0 ? order : strcmp(one->source->name, other->source->name);
}

static int compare_pods(const void *a, const void *b)
{
    const struct kube_sighting *one = a, *other = b;
    int order = strcmp(one->endpoint.pod, other->endpoint.pod);

    if (order == 0)
        order = other->endpoint.ready - one->endpoint.ready;
    if (order == 0)
        order = one->is_second_family - other->is_second_family;
    return order != 0 ? order : compare_addresses(a, b);
}

static bool have_same_ports(const struct kube_sighting *a, const struct kube_sighting *b)
{
    size_t same = 0;

    while (same < MIN(a->port_count, b->port_count) &&
           streq(a->ports[same]->name, b->ports[same]->name))
        same++;
    return same == b->port_count;
}

/* A ready one wins, since a new pod may have the address of one that is ending. */
static bool absorb_same_address(const struct kube_sightings *all, struct kube_sighting *kept,
                                const struct kube_sighting *next)
{
    if (!streq(kept->endpoint.address, next->endpoint.address))
        return false;
    if (kept->endpoint.ready == next->endpoint.ready && !have_same_ports(kept, next))
        gather_ports(all, kept, next);
    return true;
}

/* If the two disagree for a moment, the one that is not ready is left out. */
static bool absorb_same_pod(const struct kube_sightings *all UNUSED, struct kube_sighting *kept,
                            const struct kube_sighting *next)
{
    if (is_empty(kept->endpoint.pod) || !streq(kept->endpoint.pod, next->endpoint.pod) ||
        kept->is_second_family == next->is_second_family)
        return false;
    if (kept->endpoint.ready == next->endpoint.ready)
        kept->second_address = next->endpoint.address;
    return true;
}

static void merge(struct kube_sightings *all, int (*compare)(const void *a, const void *b),
                  bool (*absorb)(const struct kube_sightings *all, struct kube_sighting *kept,
                                 const struct kube_sighting *next))
{
    size_t kept = 0;

    qsort(all->items, all->count, sizeof(*all->items), compare);
    for (size_t i = 0; i < all->count; i++)
        if (kept == 0 || !absorb(all, &all->items[kept - 1], &all->items[i]))
            all->items[kept++] = all->items[i];
    all->count = kept;
}

static void tag_address(struct arena *arena, Wire__Service *service, const char *address)
{
    Wire__TaggedAddress *tagged = ARENA_NEW(arena, Wire__TaggedAddress);

    wire__tagged_address__init(tagged);
    tagged->key = strchr(address, ':') != NULL ? "lan_ipv6" : "lan_ipv4";
    tagged->value = ARENA_NEW(arena, Wire__Endpoint);
    wire__endpoint__init(tagged->value);
    tagged->value->address = arena_strdup(arena, address);
    tagged->value->port = service->port;
    service->tagged_addresses =
        arena_grow(arena, service->tagged_addresses, service->n_tagged_addresses, sizeof(void *));
    service->tagged_addresses[service->n_tagged_addresses++] = tagged;
}

static void describe(struct arena *arena, const struct kube_sighting *sighting,
                     Wire__Service *service)
{
    const struct kube_endpoint *endpoint = &sighting->endpoint;

    service->id = arena_printf(arena, "%s:%s", service->name, endpoint->address);
    service->address = service->id + strlen(service->name) + 1;
    service->ports = sighting->ports;
    service->n_ports = sighting->port_count;
    service->port = sighting->port_count > 0 ? sighting->ports[0]->port : 0;
    if (!is_empty(endpoint->pod))
        pairs_set(arena, &service->meta, &service->n_meta, "kubernetes-pod",
                  arena_strdup(arena, endpoint->pod));
    if (sighting->second_address != NULL) {
        tag_address(arena, service, endpoint->address);
        tag_address(arena, service, sighting->second_address);
    }
}

static void find_pods(struct kube_sightings *all, const struct kube_object *slices)
{
    const struct kube_object *slice;
    size_t most = 0;
    bool is_dual = false;

    DL_FOREACH(slices, slice) {
        most += slice->endpoint_count;
        is_dual |= !streq(slice->type, slices->type);
    }
    all->items = ARENA_ARRAY(all->arena, struct kube_sighting, most);
    DL_FOREACH(slices, slice) {
        if (!kube_is_made_by(slice, NULL))
            add_source(all, slice);
    }
    if (is_dual) {
        merge(all, compare_addresses, absorb_same_address);
        merge(all, compare_pods, absorb_same_pod);
    }
}

struct kube_instance *kube_instances(struct arena *arena, const struct kube_offer *offer,
                                     const struct kube_object *service,
                                     const struct kube_object *slices, size_t *count)
{
    struct kube_sightings all = { .arena = arena, .service = service };
    Wire__Service shared = WIRE__SERVICE__INIT;

    if (offer->uses_balancer) {
        all.items = ARENA_ARRAY(arena, struct kube_sighting, service->endpoint_count);
        add_source(&all, service);
    } else {
        find_pods(&all, slices);
    }
    merge(&all, compare_addresses, absorb_same_address);

    shared.name = offer->name;
    shared.tags = offer->tags;
    shared.n_tags = offer->tag_count;
    pairs_set(arena, &shared.meta, &shared.n_meta, "kubernetes-service",
              arena_strdup(arena, service->key));

    struct kube_instance *instances = ARENA_ARRAY(arena, struct kube_instance, all.count);
    for (size_t i = 0; i < all.count; i++) {
        instances[i] = (struct kube_instance){ shared, all.items[i].endpoint.ready };
        describe(arena, &all.items[i], &instances[i].service);
    }
    *count = all.count;
    return instances;
}
