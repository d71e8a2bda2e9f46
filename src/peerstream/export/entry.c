#include "peerstream/export/entry.h"

#include "catalog/pairs.h"

/* Output and notes may hold anything, so only the worst status crosses. */
static Wire__Check overall_check(struct arena *arena, const struct instance *instance)
{
    const Wire__Service *service = instance_service(instance);
    Wire__Check check = WIRE__CHECK__INIT;

    check.node = instance_node(instance)->name;
    check.id = arena_printf(arena, "%s:overall-check", service->id);
    check.name = "overall-check";
    check.status = (char *)health_name(instance_health(instance));
    check.service_id = service->id;
    check.service_name = service->name;
    return check;
}

bool entry_encode(struct buffer *out, const struct instance *instance, const char *datacenter)
{
    const char *origin = instance->service->source->peer;
    Wire__Node node = *instance_node(instance);
    Wire__Service service = *instance_service(instance);
    struct arena arena = { 0 };
    char node_id[UUID_SIZE];

    if (origin == NULL)
        node.datacenter = (char *)datacenter;
    else if (pairs_get(service.meta, service.n_meta, ORIGIN_META_KEY) == NULL)
        pairs_set(&arena, &service.meta, &service.n_meta, ORIGIN_META_KEY, origin);
    else
        return false;

    /* Consul NACKs any other form of ID, and older versions drop a node without one. */
    if (!uuid_is_valid(node.id)) {
        uuid_derive(node_id, node.datacenter, node.name);
        node.id = node_id;
    }

    Wire__Check check = overall_check(&arena, instance);
    Wire__Entry entry = WIRE__ENTRY__INIT;
    entry.node = &node;
    entry.service = &service;
    entry.checks = (Wire__Check *[]){ &check };
    entry.n_checks =
        instance_check_count(instance) > 0 || instance_health(instance) != HEALTH_PASSING;
    pb_pack(out, &entry);
    arena_fini(&arena);
    return true;
}
