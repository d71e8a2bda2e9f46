#include "kubernetes/registrar.h"

#include <utlist.h>

#include "base/text.h"
#include "catalog/grants.h"
#include "catalog/pairs.h"
#include "catalog/write.h"

#define PART_PREFIX "kubernetes:"
#define HOLDER_KEY "service"

static const Stored__Exports *part_of(const struct catalog *catalog, const char *name)
{
    char *owner = xasprintf(PART_PREFIX "%s", name);
    const struct record *record = map_get(catalog_exports_parts(catalog), owner);
    const Stored__Exports *part = record != NULL ? record_message(record) : NULL;

    free(owner);
    return part != NULL && part->origin == STORED__ORIGIN__ORIGIN_KUBERNETES ? part : NULL;
}

const char *kube_holder_of(const struct catalog *catalog, const char *name)
{
    const Stored__Exports *part = part_of(catalog, name);

    return part != NULL ? pairs_get(part->meta, part->n_meta, HOLDER_KEY) : NULL;
}

void kube_each_registered(const struct catalog *catalog, void (*visit)(void *arg, const char *name),
                          void *arg)
{
    const struct node *node = catalog_node(catalog, NULL, KUBE_NODE);
    const struct instance *instance;
    const struct record *part;

    MAP_FOREACH(catalog_exports_parts(catalog), part) {
        if (text_has_prefix(MAP_KEY(part), PART_PREFIX))
            visit(arg, MAP_KEY(part) + strlen(PART_PREFIX));
    }
    DL_FOREACH(node != NULL ? node->instances : NULL, instance)
        visit(arg, instance->service->key);
}

static bool register_on_node(const struct catalog *catalog, struct batch *batch,
                             struct registration registration, struct error *err)
{
    Wire__Node node = WIRE__NODE__INIT;

    node.name = KUBE_NODE;
    node.address = "127.0.0.1"; /* A node must have one, but each instance has its own. */
    registration.node = &node;
    registration.keep_node = true;
    registration.origin = STORED__ORIGIN__ORIGIN_KUBERNETES;
    return catalog_register(catalog, batch, &registration, err);
}

static int compare_id(const void *id, const void *instance)
{
    return strcmp(id, ((const struct kube_instance *)instance)->service.id);
}

static bool is_wanted(const struct kube_registrar *registrar, const char *id)
{
    return registrar->wanted_count > 0 && bsearch(id, registrar->wanted, registrar->wanted_count,
                                                  sizeof(*registrar->wanted), compare_id) != NULL;
}

static void remove_if_unwanted(struct kube_registrar *registrar, struct batch *batch,
                               const struct instance *instance)
{
    const Stored__Instance *stored = instance_stored(instance);

    if (streq(stored->node, KUBE_NODE) && is_wanted(registrar, stored->service->id))
        return;
    if (stored->origin == STORED__ORIGIN__ORIGIN_KUBERNETES)
        catalog_remove_instance(batch, instance);
    else
        registrar->has_others = true;
}

static bool has_consumer(const Stored__Export *export, const char *consumer)
{
    for (size_t i = 0; i < export->n_consumers; i++)
        if (streq(export->consumers[i], consumer))
            return true;
    return false;
}

/* Or whoever may annotate a Service could open any other service to a peer, by taking its name.
 * What stands is not withdrawn for an instance that joins later. Returns whether it took any. */
static bool take_back_new_rights(Stored__Export *export, const Stored__Exports *before)
{
    const Stored__Export *standing = before && before->n_exports > 0 ? before->exports[0] : NULL;
    const Stored__Export asked = *export;

    export->tunnel = asked.tunnel && standing != NULL && standing->tunnel;
    export->n_consumers = 0;
    for (size_t i = 0; standing != NULL && i < asked.n_consumers; i++)
        if (has_consumer(standing, asked.consumers[i]))
            export->consumers[export->n_consumers++] = asked.consumers[i];
    return export->n_consumers < asked.n_consumers ||
           (asked.n_consumers > 0 && export->tunnel != asked.tunnel);
}

static void put_part(struct kube_registrar *registrar, const struct catalog *catalog,
                     struct batch *batch)
{
    const Stored__Exports *before = part_of(catalog, registrar->name);
    Stored__Export export = STORED__EXPORT__INIT, *list = &export;
    Stored__Exports part = STORED__EXPORTS__INIT;
    struct error err;

    if (registrar->holder == NULL && before == NULL)
        return;
    export.name = registrar->offer.name;
    export.consumers = registrar->offer.consumers;
    export.n_consumers = registrar->offer.consumer_count;
    export.tunnel = registrar->offer.tunnel;
    registrar->withholds_export = registrar->has_others && take_back_new_rights(&export, before);
    part.exports = &list;
    part.n_exports = export.n_consumers > 0;
    if (registrar->holder != NULL)
        pairs_set(&registrar->arena, &part.meta, &part.n_meta, HOLDER_KEY, registrar->holder);
    if (!catalog_set_exports_part(
            batch, arena_printf(&registrar->arena, PART_PREFIX "%s", registrar->name),
            registrar->holder != NULL ? &part : NULL, STORED__ORIGIN__ORIGIN_KUBERNETES, &err))
        registrar->refusal = err;
}

bool kube_registrar_begin(struct kube_registrar *registrar, const struct kube_site *site,
                          struct batch *batch, const char *name, const struct kube_object *service,
                          struct error *err)
{
    const struct service *present = catalog_service(site->catalog, NULL, name);
    struct arena *arena = &registrar->arena;

    registrar->name = name;
    if (present != NULL)
        map_walk_start(&registrar->present, &present->instances);
    if (service == NULL)
        return true;
    registrar->holder = arena_strdup(arena, service->key);
    registrar->offer = kube_offer_read(arena, service);
    registrar->wanted =
        kube_instances(arena, &registrar->offer, service,
                       kube_cache_slices(site->cache, service->key), &registrar->wanted_count);
    return register_on_node(site->catalog, batch, (struct registration){ 0 }, err);
}

static void put_instance(struct kube_registrar *registrar, const struct catalog *catalog,
                         struct batch *batch, const struct kube_instance *instance)
{
    Stored__Check stored = STORED__CHECK__INIT, *checks = &stored;
    Wire__Check check = WIRE__CHECK__INIT;
    const struct registration registration = {
        .service = &instance->service,
        .checks = &checks,
        .check_count = 1,
    };

    stored.check = &check;
    check.id = arena_printf(batch_arena(batch), "ready:%s", instance->service.id);
    check.name = "Kubernetes readiness";
    check.service_id = instance->service.id;
    check.status = (char *)health_name(instance->ready ? HEALTH_PASSING : HEALTH_CRITICAL);
    check.output = instance->ready ? "" : "the endpoint is not ready";
    /* What it was before must not stay, since nothing would tell of its death. */
    if (!register_on_node(catalog, batch, registration, &registrar->refusal))
        catalog_remove_instance(batch, catalog_instance(catalog, KUBE_NODE, instance->service.id));
}

/* New instances come before the old ones go, since readers may see a write between its rounds. */
bool kube_registrar_step(struct kube_registrar *registrar, const struct catalog *catalog,
                         struct batch *batch)
{
    const struct instance *instance;

    if (registrar->name == NULL)
        return false;
    if (registrar->put < registrar->wanted_count) {
        put_instance(registrar, catalog, batch, &registrar->wanted[registrar->put++]);
    } else if ((instance = map_walk_next(&registrar->present)) != NULL) {
        remove_if_unwanted(registrar, batch, instance);
    } else {
        put_part(registrar, catalog, batch);
        registrar->name = NULL;
    }
    return true;
}

void kube_registrar_fini(struct kube_registrar *registrar)
{
    map_walk_stop(&registrar->present);
    arena_fini(&registrar->arena);
    *registrar = (struct kube_registrar){ 0 };
}
