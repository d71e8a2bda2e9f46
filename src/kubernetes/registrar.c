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

/* Returns whether the name has instances that are not ours. */
static bool find_unwanted(struct kube_registrar *registrar, const struct service *present)
{
    const struct instance *instance;
    bool has_others = false;

    if (present == NULL)
        return false;
    MAP_FOREACH(&present->instances, instance) {
        const Stored__Instance *stored = instance_stored(instance);

        if (streq(stored->node, KUBE_NODE) && is_wanted(registrar, stored->service->id))
            continue;
        if (stored->origin != STORED__ORIGIN__ORIGIN_KUBERNETES) {
            has_others = true;
            continue;
        }
        registrar->unwanted = arena_grow(&registrar->arena, registrar->unwanted,
                                         registrar->unwanted_count, sizeof(char *));
        registrar->unwanted[registrar->unwanted_count++] =
            arena_strdup(&registrar->arena, stored->service->id);
    }
    return has_others;
}

static bool put_part(struct kube_registrar *registrar, struct batch *batch, const char *owner,
                     const struct kube_offer *offer, struct error *err)
{
    Stored__Export export = STORED__EXPORT__INIT, *list = &export;
    Stored__Exports part = STORED__EXPORTS__INIT;

    export.name = offer->name;
    export.consumers = offer->consumers;
    export.n_consumers = offer->consumer_count;
    export.tunnel = offer->tunnel;
    part.exports = &list;
    part.n_exports = offer->consumer_count > 0 && !registrar->withholds_export;
    pairs_set(&registrar->arena, &part.meta, &part.n_meta, HOLDER_KEY, registrar->holder);
    return catalog_set_exports_part(batch, owner, &part, STORED__ORIGIN__ORIGIN_KUBERNETES, err);
}

bool kube_registrar_begin(struct kube_registrar *registrar, const struct kube_site *site,
                          struct batch *batch, const char *name, const struct kube_object *service,
                          struct error *err)
{
    struct arena *arena = &registrar->arena;
    const struct service *present = catalog_service(site->catalog, NULL, name);
    const char *owner = arena_printf(arena, PART_PREFIX "%s", name);

    if (service == NULL) {
        find_unwanted(registrar, present);
        return part_of(site->catalog, name) == NULL ||
               catalog_set_exports_part(batch, owner, NULL, STORED__ORIGIN__ORIGIN_KUBERNETES, err);
    }

    struct kube_offer offer = kube_offer_read(arena, service);
    registrar->holder = arena_strdup(arena, service->key);
    registrar->wanted =
        kube_instances(arena, &offer, service, kube_cache_slices(site->cache, service->key),
                       &registrar->wanted_count);
    /* Or whoever may annotate a Service could open any other service to a peer, by taking its name.
     * An export that stands is not withdrawn for an instance that joins later. */
    if (find_unwanted(registrar, present) && offer.consumer_count > 0) {
        const Stored__Exports *part = part_of(site->catalog, name);

        registrar->withholds_export = part == NULL || part->n_exports == 0;
    }
    return register_on_node(site->catalog, batch, (struct registration){ 0 }, err) &&
           put_part(registrar, batch, owner, &offer, err);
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
    check.id = arena_printf(&registrar->arena, "ready:%s", instance->service.id);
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
    if (registrar->put < registrar->wanted_count) {
        put_instance(registrar, catalog, batch, &registrar->wanted[registrar->put++]);
        return true;
    }
    if (registrar->unwanted_count == 0)
        return false;

    const char *id = registrar->unwanted[--registrar->unwanted_count];
    catalog_remove_instance(batch, catalog_instance(catalog, KUBE_NODE, id));
    return true;
}

void kube_registrar_fini(struct kube_registrar *registrar)
{
    arena_fini(&registrar->arena);
    *registrar = (struct kube_registrar){ 0 };
}
