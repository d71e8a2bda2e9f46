/* An applied instance lives on the node of the member that first took it, which runs its checks. It
 * stays there whichever member takes the next apply, and moves only once that member has left. */
#include <utlist.h>

#include "base/address.h"
#include "catalog/write.h"
#include "provision/difference.h"
#include "provision/plan.h"

static Stored__Origin origin_of(const struct instance *instance)
{
    return ((const Stored__Instance *)instance->record->message)->origin;
}

/* Prefers an instance that was applied to one with the same ID that was not. */
static const struct instance *find_instance(const struct provisioner *provisioner, const char *id)
{
    size_t count;
    const struct member *members = cluster_members(provisioner->cluster, &count);
    const struct instance *found = NULL;

    for (size_t i = 0; i < count; i++) {
        const struct instance *instance =
            catalog_instance(provisioner->catalog, members[i].node, id);

        if (instance != NULL && origin_of(instance) == STORED__ORIGIN__ORIGIN_APPLY)
            return instance;
        if (found == NULL)
            found = instance;
    }
    return found;
}

static const char *host_of(const Wire__Node *node, const Wire__Service *service)
{
    return is_empty(service->address) ? node->address : service->address;
}

static Peerstream__V1__Resource *describe(struct plan *plan, const Wire__Node *node,
                                          const Wire__Service *service)
{
    char *summary =
        xasprintf("%s at %s on %s", service->name,
                  address_text(host_of(node, service), (unsigned)service->port).text, node->name);
    Peerstream__V1__Resource *resource =
        plan_resource(plan, RESOURCE_SERVICE, service->id, summary);

    free(summary);
    return resource;
}

static void await_service(struct plan *plan, const Stored__Exports *exports, const char *service,
                          bool *affected)
{
    bool *audience = audience_of(plan, exports, service);

    audience_await(plan, audience, service, affected);
    free(audience);
}

/* A renamed instance leaves one service and joins another. */
static void find_audience(struct plan *plan, Peerstream__V1__Change *change, const char *old_name,
                          const char *new_name)
{
    bool *affected = audience_new(plan);

    if (old_name != NULL)
        await_service(plan, plan->exports_before, old_name, affected);
    if (new_name != NULL)
        await_service(plan, plan->exports_after, new_name, affected);
    audience_name(plan, affected, change);
    free(affected);
}

/* A definition's status is where a check starts. Applying it again must not reset one that runs. */
static Stored__Check **checks_to_write(struct plan *plan, const char *node,
                                       const struct service_definition *definition)
{
    struct arena *arena = batch_arena(plan->batch);
    Stored__Check **checks = ARENA_ARRAY(arena, Stored__Check *, definition->check_count);

    for (size_t i = 0; i < definition->check_count; i++) {
        checks[i] = pb_copy(arena, definition->checks[i]);
        if (catalog_check(plan->provisioner->catalog, node, checks[i]->check->id) != NULL)
            checks[i]->check->status = "";
    }
    return checks;
}

static const Stored__Check *stored_of(const struct check *check)
{
    return check != NULL ? check->record->message : NULL;
}

/* The check that has this one's ID on the node, whichever service it belongs to. */
static const Stored__Check *namesake(const struct plan *plan, const char *node,
                                     const Stored__Check *wanted)
{
    return stored_of(catalog_check(plan->provisioner->catalog, node, wanted->check->id));
}

static bool belongs_to(const Stored__Check *check, const struct service_definition *definition)
{
    return check != NULL && streq(check->check->service_id, definition->service->id);
}

static bool is_dropped(const struct check *check, const struct service_definition *definition)
{
    for (size_t i = 0; i < definition->check_count; i++) {
        if (streq(definition->checks[i]->check->id, stored_of(check)->check->id))
            return false;
    }
    return stored_of(check)->origin == STORED__ORIGIN__ORIGIN_APPLY;
}

static void note_check(struct plan *plan, Peerstream__V1__Change *change, const char *id,
                       const char *what)
{
    LIST_ADD(&plan->arena, change, details, arena_printf(&plan->arena, "check %s: %s", id, what));
}

/* A probe's values are not shown, since its headers may hold secrets. */
static void note_checks(struct plan *plan, Peerstream__V1__Change *change,
                        const struct instance *instance,
                        const struct service_definition *definition)
{
    const struct check *check;

    for (size_t i = 0; i < definition->check_count; i++) {
        const Stored__Check *wanted = definition->checks[i];
        const Stored__Check *present = namesake(plan, instance->node->name, wanted);

        if (!belongs_to(present, definition))
            note_check(plan, change, wanted->check->id, "added");
        else if (!messages_equal(present->probe, wanted->probe) ||
                 !streq(present->check->name, wanted->check->name) ||
                 !streq(present->check->notes, wanted->check->notes))
            note_check(plan, change, wanted->check->id, "changed");
    }
    DL_FOREACH(instance->checks, check) {
        if (is_dropped(check, definition))
            note_check(plan, change, stored_of(check)->check->id, "removed");
    }
}

/* Writing over another's check would take it from its service, or have a later apply remove it. */
static bool may_write_checks(const struct plan *plan, const struct registration *registration,
                             const struct service_definition *definition, struct error *err)
{
    for (size_t i = 0; i < definition->check_count; i++) {
        const Stored__Check *present =
            namesake(plan, registration->node->name, definition->checks[i]);

        if (present != NULL && present->origin != STORED__ORIGIN__ORIGIN_APPLY &&
            (registration->origin == STORED__ORIGIN__ORIGIN_APPLY ||
             !belongs_to(present, definition)))
            return failure(err, ERR_CONFLICT,
                           "%s has a check \"%.80s\" that apply did not create; give this one "
                           "another ID, or deregister that one",
                           registration->node->name, present->check->id);
    }
    return true;
}

/* An instance that was registered by other means keeps its origin, and so is never removed. */
static bool stage(struct plan *plan, const Wire__Node *node, const struct instance *instance,
                  const struct service_definition *definition, struct error *err)
{
    const struct registration registration = {
        .node = node,
        .keep_node = true,
        .service = definition->service,
        .checks = checks_to_write(plan, node->name, definition),
        .check_count = definition->check_count,
        .origin = instance != NULL ? origin_of(instance) : STORED__ORIGIN__ORIGIN_APPLY,
    };

    return may_write_checks(plan, &registration, definition, err) &&
           catalog_register(plan->provisioner->catalog, plan->batch, &registration, err);
}

/* The batch's size does not tell of a check that is dropped, or that moves here. */
static bool report_update(struct plan *plan, const struct instance *instance,
                          const struct service_definition *definition,
                          Peerstream__V1__Resource *resource, bool has_grown_batch,
                          struct error *err)
{
    Peerstream__V1__Change of_checks = PEERSTREAM__V1__CHANGE__INIT;

    note_checks(plan, &of_checks, instance, definition);
    if (!has_grown_batch && of_checks.n_details == 0)
        return true;
    if (origin_of(instance) == STORED__ORIGIN__ORIGIN_CONFIG)
        return failure(err, ERR_CONFLICT,
                       "service %s comes from the --config of %s; change it there",
                       definition->service->id, instance->node->name);

    Peerstream__V1__Change *change = plan_change(plan, CHANGE_UPDATE, resource);
    list_differences(&plan->arena, instance_service(instance), definition->service, change);
    for (size_t i = 0; i < of_checks.n_details; i++)
        LIST_ADD(&plan->arena, change, details, of_checks.details[i]);
    find_audience(plan, change, instance->service->name, definition->service->name);
    return true;
}

static bool plan_service(struct plan *plan, const struct service_definition *definition,
                         struct error *err)
{
    const struct provisioner *provisioner = plan->provisioner;
    const Wire__Service *service = definition->service;
    const struct instance *instance = find_instance(provisioner, service->id);
    const struct node *node =
        instance != NULL
            ? instance->node
            : catalog_node(provisioner->catalog, NULL, cluster_self(provisioner->cluster)->node);
    size_t actions_before = batch_count(plan->batch);

    if (node == NULL)
        return failure(err, ERR_UNAVAILABLE,
                       "this gateway's node is not in the catalog; try again, or send it SIGHUP");
    if (!stage(plan, node_message(node), instance, definition, err))
        return false;

    Peerstream__V1__Resource *resource = describe(plan, node_message(node), service);
    LIST_ADD(&plan->arena, plan, resources, resource);
    plan_warn_about_address(plan, service, host_of(node_message(node), service));
    if (instance != NULL)
        return report_update(plan, instance, definition, resource,
                             batch_count(plan->batch) != actions_before, err);
    find_audience(plan, plan_change(plan, CHANGE_CREATE, resource), NULL, service->name);
    return true;
}

static void remove_dropped_checks(struct plan *plan, const struct service_definition *definition)
{
    const struct instance *instance = find_instance(plan->provisioner, definition->service->id);
    const struct check *check;

    if (instance == NULL)
        return;
    DL_FOREACH(instance->checks, check) {
        if (is_dropped(check, definition))
            catalog_remove_check(plan->batch, check);
    }
}

static void remove_undesired(struct plan *plan, const struct map *ids)
{
    const struct source *source = catalog_source(plan->provisioner->catalog, NULL);
    const struct node *node;
    const struct instance *instance;

    if (source == NULL)
        return;
    MAP_FOREACH(&source->nodes, node) {
        DL_FOREACH(node->instances, instance) {
            const Wire__Service *service = instance_service(instance);

            if (origin_of(instance) != STORED__ORIGIN__ORIGIN_APPLY ||
                (map_get(ids, service->id) != NULL &&
                 find_instance(plan->provisioner, service->id) == instance))
                continue;
            catalog_remove_instance(plan->batch, instance);
            Peerstream__V1__Resource *resource = describe(plan, node_message(node), service);
            find_audience(plan, plan_change(plan, CHANGE_REMOVE, resource), service->name, NULL);
        }
    }
}

static bool claim_ids(const struct service_definition *definition, struct map *ids,
                      struct map *check_ids, struct error *err)
{
    map_put(ids, definition->service->id, definition->service);
    for (size_t i = 0; i < definition->check_count; i++) {
        const char *id = definition->checks[i]->check->id;

        if (map_put(check_ids, id, definition->checks[i]) != NULL)
            return failure(err, ERR_INVALID, "two checks have the ID \"%.80s\"; rename one", id);
    }
    return true;
}

bool plan_services(struct plan *plan, struct error *err)
{
    const struct config *desired = plan->desired;
    struct map ids = { 0 }, check_ids = { 0 };
    bool ok = true;

    for (size_t i = 0; ok && i < desired->services.count; i++)
        ok = claim_ids(&desired->definitions[i], &ids, &check_ids, err) ||
             plan_blame(&desired->services.items[i], err);
    /* Removals come first, so that a check that moves to another service ends up written. */
    if (ok)
        remove_undesired(plan, &ids);
    for (size_t i = 0; ok && i < desired->services.count; i++)
        remove_dropped_checks(plan, &desired->definitions[i]);
    for (size_t i = 0; ok && i < desired->services.count; i++)
        ok = plan_service(plan, &desired->definitions[i], err) ||
             plan_blame(&desired->services.items[i], err);
    map_fini(&check_ids, NULL);
    map_fini(&ids, NULL);
    return ok;
}
