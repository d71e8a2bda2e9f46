#include "kubernetes/shape.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "catalog/detour.h"

#define HASH_DIGITS 8

/* Instances that name their ports come first, so that the others can borrow a name from them. */
enum {
    PASS_NAMED = 1,
    PASS_UNNAMED
};

static void make_label(const char *text, char label[KUBE_NAME_SIZE])
{
    const int longest = KUBE_NAME_SIZE - 1;
    char *plain = xstrdup(text), hash[UUID_SIZE];
    size_t len = strlen(plain);

    for (char *c = plain; *c != '\0'; c++)
        *c = isascii(*c) && isalnum(*c) ? (char)tolower(*c) : '-';
    if (len <= (size_t)longest && isalpha(plain[0]) && plain[len - 1] != '-') {
        memcpy(label, plain, len + 1);
    } else {
        const char *lead = isalpha(plain[0]) ? "" : "x";

        uuid_derive(hash, "kubernetes", text);
        snprintf(label, KUBE_NAME_SIZE, "%s%.*s-%.*s", lead,
                 longest - HASH_DIGITS - 1 - (int)strlen(lead), plain, HASH_DIGITS, hash);
    }
    free(plain);
}

void kube_import_name(const char *peer, const char *service, char name[KUBE_NAME_SIZE])
{
    char *whole = xasprintf("%s-%s", service, peer);

    make_label(whole, name);
    free(whole);
}

char *kube_group_key(struct arena *arena, const char *family, const struct kube_port *ports,
                     size_t count)
{
    struct buffer key = { 0 };

    buffer_printf(&key, "%s", family);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&key, " %s=%d", ports[i].name, ports[i].number);
    char *copy = arena_strdup(arena, (const char *)key.data);
    buffer_fini(&key);
    return copy;
}

/* The family of an address that a slice can hold, or NULL. `canonical` is how it must be written.
 */
static const char *family_of(const char *text, char canonical[INET6_ADDRSTRLEN])
{
    struct in6_addr six;
    uint8_t four[4];

    bool is_six = inet_pton(AF_INET6, text, &six) == 1;
    if (is_six && !IN6_IS_ADDR_V4MAPPED(&six)) {
        inet_ntop(AF_INET6, &six, canonical, INET6_ADDRSTRLEN);
        /* What begins with 96 zero bits is written with dots, which Kubernetes refuses. */
        return IN6_IS_ADDR_UNSPECIFIED(&six) || IN6_IS_ADDR_LOOPBACK(&six) ||
                       IN6_IS_ADDR_V4COMPAT(&six) || IN6_IS_ADDR_LINKLOCAL(&six) ||
                       IN6_IS_ADDR_MULTICAST(&six)
                   ? NULL
                   : "IPv6";
    }
    if (is_six)
        memcpy(four, six.s6_addr + 12, sizeof(four));
    else if (inet_pton(AF_INET, text, four) != 1)
        return NULL;
    inet_ntop(AF_INET, four, canonical, INET6_ADDRSTRLEN);
    return four[0] == 0 || four[0] == 127 || (four[0] == 169 && four[1] == 254) || four[0] >= 224
               ? NULL
               : "IPv4";
}

/* Of several reasons the first in byte order is kept, so that a restart gives the same. */
static void omit(struct kube_shape *shape, const Wire__Service *service, const char *why)
{
    struct error now;

    error_set(&now, ERR_INVALID, "instance \"%.80s\" of %.80s from %s is left out: %s", service->id,
              shape->service, shape->peer, why);
    if (shape->omission.kind == 0 || strcmp(now.text, shape->omission.text) < 0)
        shape->omission = now;
}

static void add_front_port(struct kube_shape *shape, const char *name, int32_t number,
                           bool is_default)
{
    struct kube_front_port *port = map_get(&shape->ports, name);

    if (port == NULL) {
        port = ARENA_NEW(&shape->arena, struct kube_front_port);
        *port = (struct kube_front_port){ .name = name, .lowest = number };
        map_put(&shape->ports, name, port);
    }
    port->varies |= number != port->lowest;
    port->lowest = MIN(port->lowest, number);
    port->is_default |= is_default;
    if (is_default && (!shape->default_port_name || strcmp(name, shape->default_port_name) < 0))
        shape->default_port_name = name;
}

static int32_t far_port(const struct instance *instance, const char *name, int32_t given)
{
    struct endpoint far;

    return instance_is_detoured(instance) && instance_real_endpoint(instance, name, &far) &&
                   far.port > 0 && far.port <= UINT16_MAX
               ? far.port
               : given;
}

static void add_port(struct kube_shape *shape, struct kube_group *group, struct kube_port given,
                     int32_t far, bool is_default)
{
    if (given.number <= 0 || given.number > UINT16_MAX || group->port_count == KUBE_MAX_PORTS)
        return;
    for (size_t i = 0; i < group->port_count; i++)
        if (streq(group->ports[i].name, given.name))
            return;
    group->ports[group->port_count++] = given;
    add_front_port(shape, given.name, far, is_default);
}

static int compare_ports(const void *a, const void *b)
{
    return strcmp(((const struct kube_port *)a)->name, ((const struct kube_port *)b)->name);
}

static void read_ports(struct kube_shape *shape, const struct instance *instance,
                       struct kube_group *group)
{
    const Wire__Service *service = instance_service(instance);
    const Wire__NamedPort *first = service_default_port(service);
    int32_t default_number = instance_endpoint(instance).port;
    char name[KUBE_NAME_SIZE];

    group->ports = ARENA_ARRAY(&shape->arena, struct kube_port, MAX(service->n_ports, 1));
    if (service->n_ports == 0)
        add_port(shape, group,
                 (struct kube_port){ shape->default_port_name ? shape->default_port_name
                                                              : KUBE_UNNAMED_PORT,
                                     default_number },
                 far_port(instance, NULL, default_number), true);
    for (size_t i = 0; i < service->n_ports; i++) {
        const Wire__NamedPort *port = service->ports[i];
        int32_t number = port == first ? default_number : port->port;

        make_label(port->name, name);
        add_port(shape, group, (struct kube_port){ arena_strdup(&shape->arena, name), number },
                 far_port(instance, port->name, number), port == first);
    }
    qsort(group->ports, group->port_count, sizeof(*group->ports), compare_ports);
}

static void add_endpoint(struct kube_shape *shape, const struct kube_group *like,
                         const char *address, bool ready)
{
    const char *key = kube_group_key(&shape->arena, like->family, like->ports, like->port_count);
    struct kube_group *group = map_get(&shape->groups, key);

    if (group == NULL) {
        group = arena_copy(&shape->arena, like, sizeof(*like));
        map_put(&shape->groups, key, group);
    }

    struct kube_endpoint *endpoint = map_get(&group->endpoints, address);
    if (endpoint == NULL) {
        endpoint = ARENA_NEW(&shape->arena, struct kube_endpoint);
        endpoint->address = arena_strdup(&shape->arena, address);
        map_put(&group->endpoints, address, endpoint);
    }
    endpoint->ready |= ready;
}

static void add_instance(struct kube_shape *shape, const struct instance *instance)
{
    const Wire__Service *service = instance_service(instance);
    const char *address = instance_endpoint(instance).address;
    char canonical[INET6_ADDRSTRLEN];

    if ((service->n_ports > 0) != (shape->pass == PASS_NAMED))
        return;
    if (is_empty(address))
        address = node_address(instance->service->source, instance_node(instance));

    struct kube_group group = { .family = family_of(address, canonical) };
    read_ports(shape, instance, &group);
    if (group.port_count == 0)
        omit(shape, service, "it has no port");
    else if (group.family != NULL)
        add_endpoint(shape, &group, canonical, instance_health(instance) != HEALTH_CRITICAL);
    else if (instance_is_detoured(instance))
        omit(shape, service,
             "a slice cannot hold the tunnel address; give --tunnel-address the pod's IP address");
    else
        omit(shape, service,
             "a slice cannot hold a name, or a loopback or link-local address; use tunnels");
}

void kube_shape_begin(struct kube_shape *shape, const char *peer, const char *service)
{
    shape->peer = arena_strdup(&shape->arena, peer);
    shape->service = arena_strdup(&shape->arena, service);
}

bool kube_shape_step(struct kube_shape *shape, const struct catalog *catalog)
{
    if (shape->peer == NULL)
        return false;

    const struct instance *instance = map_walk_next(&shape->walk);
    if (instance != NULL) {
        add_instance(shape, instance);
        return true;
    }

    const struct service *service = catalog_service(catalog, shape->peer, shape->service);
    if (service == NULL || shape->pass == PASS_UNNAMED)
        return false;
    shape->pass++;
    map_walk_start(&shape->walk, &service->instances);
    return true;
}

static void group_fini(void *value)
{
    map_fini(&((struct kube_group *)value)->endpoints, NULL);
}

void kube_shape_fini(struct kube_shape *shape)
{
    map_walk_stop(&shape->walk);
    map_fini(&shape->groups, group_fini);
    map_fini(&shape->ports, NULL);
    arena_fini(&shape->arena);
    *shape = (struct kube_shape){ 0 };
}
