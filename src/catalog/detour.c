#include "catalog/detour.h"

#include "catalog/internal.h"

void catalog_set_detours(struct catalog *catalog, const struct detours *detours, void *arg)
{
    catalog->detours = *detours;
    catalog->detours_arg = arg;
}

bool instance_is_detoured(const struct instance *instance)
{
    return instance->service->source->settings.use_tunnels && instance_is_tunnelled(instance);
}

static int32_t local_port(const struct catalog *catalog, const struct instance *instance,
                          const char *name, const char **trouble)
{
    const char *why_not = "it has no tunnel port";
    int32_t port = catalog->detours.port_of(catalog->detours_arg, instance, name, &why_not);

    if (port == 0)
        *trouble = why_not;
    return port;
}

/* Returns why one is missing, or NULL. */
static const char *replace_ports(const struct catalog *catalog, const struct instance *instance,
                                 Wire__Service *service)
{
    const char *trouble = NULL;

    for (size_t i = 0; i < service->n_ports; i++)
        service->ports[i]->port = local_port(catalog, instance, service->ports[i]->name, &trouble);
    if (service->n_ports > 0)
        service->port = service_default_port(service)->port;
    else if (service->port != 0)
        service->port = local_port(catalog, instance, "", &trouble);
    return trouble;
}

static void add_failed_check(struct arena *arena, Wire__Entry *entry, const char *trouble)
{
    Wire__Check *check = ARENA_NEW(arena, Wire__Check);
    Wire__Check **checks = ARENA_ARRAY(arena, Wire__Check *, entry->n_checks + 1);

    wire__check__init(check);
    check->node = entry->node->name;
    check->id = arena_printf(arena, "%s:tunnel-port", entry->service->id);
    check->name = "Tunnel port";
    check->status = (char *)health_name(HEALTH_CRITICAL);
    check->output = (char *)trouble;
    check->service_id = entry->service->id;
    check->service_name = entry->service->name;
    for (size_t i = 0; i < entry->n_checks; i++)
        checks[i] = entry->checks[i];
    checks[entry->n_checks++] = check;
    entry->checks = checks;
}

const struct record *detour_record(const struct catalog *catalog, const struct instance *instance)
{
    const struct record *imported = import_record(instance);

    if (catalog->detours.port_of == NULL || !instance_is_detoured(instance))
        return record_hold(imported);

    struct arena arena = { 0 };
    Stored__Import *import = pb_copy(&arena, record_message(imported));
    Wire__Entry *entry = import->entry;
    const char *trouble = replace_ports(catalog, instance, entry->service);

    entry->node->address = (char *)catalog->detours.address;
    entry->service->address = trouble ? "0.0.0.0" : entry->node->address;
    entry->service->n_tagged_addresses = entry->node->n_tagged_addresses = 0;
    entry->service->socket_path = "";
    if (trouble != NULL)
        add_failed_check(&arena, entry, trouble);

    const struct record *record = record_variant(imported, import);
    arena_fini(&arena);
    return record;
}

void catalog_renew_detour(struct catalog *catalog, const struct instance *instance)
{
    if (instance != NULL && instance->service->source->peer != NULL) {
        import_show(catalog, (struct instance *)instance);
        changes_publish_soon(catalog);
    }
}
