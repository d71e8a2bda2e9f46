/* An applied instance lives on the node of the member that first took it, which runs its checks. It
 * stays there whichever member takes the next apply, and moves only once that member has left. */
#include <utlist.h>

#include "base/address.h"
#include "catalog/exports.h"
#include "checks/stage.h"
#include "provision/difference.h"
#include "provision/plan.h"

static bool is_applied(Stored__Origin origin)
{
    return origin == STORED__ORIGIN__ORIGIN_APPLY || origin == STORED__ORIGIN__ORIGIN_OWNED;
}

static bool is_owners(const struct plan *plan, Stored__Origin origin, const char *owner)
{
    return origin == plan_origin(plan) && streq(owner, plan->owner);
}

/* So that a site can split its one desired state with no service leaving it for a moment. */
static bool is_owners_or_nobodys(const struct plan *plan, Stored__Origin origin, const char *owner)
{
    return origin == STORED__ORIGIN__ORIGIN_APPLY || is_owners(plan, origin, owner);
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

        if (instance != NULL && is_applied(instance_stored(instance)->origin))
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

static void await_service(struct plan *plan, const struct consumer_index *index,
                          const char *service, bool *affected)
{
    bool *audience = audience_of(plan, index, service);

    audience_await(plan, audience, service, affected);
    free(audience);
}

/* A renamed instance leaves one service and joins another. */
static void find_audience(struct plan *plan, Peerstream__V1__Change *change, const char *old_name,
                          const char *new_name)
{
    bool *affected = audience_new(plan);

    if (old_name != NULL)
        await_service(plan, &plan->before, old_name, affected);
    if (new_name != NULL)
        await_service(plan, &plan->after, new_name, affected);
    audience_name(plan, affected, change);
    free(affected);
}

/* The check that has this one's ID on the node, whichever service it belongs to. */
static const Stored__Check *namesake(const struct plan *plan, const char *node,
                                     const Stored__Check *wanted)
{
    const struct check *check = catalog_check(plan->provisioner->catalog, node, wanted->check->id);

    return check != NULL ? check_stored(check) : NULL;
}

static bool belongs_to(const Stored__Check *check, const struct service_definition *definition)
{
    return check != NULL && streq(check->check->service_id, definition->service->id);
}

static bool is_dropped(const struct check *check, const struct service_definition *definition)
{
    for (size_t i = 0; i < definition->check_count; i++) {
        if (streq(definition->checks[i]->check->id, check_stored(check)->check->id))
            return false;
    }
    return is_applied(check_stored(check)->origin);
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
            note_check(plan, change, check_stored(check)->check->id, "removed");
    }
}

/* Writing over another's check would take it from its service, or have a later apply remove it. */
static bool may_write_checks(const struct plan *plan, const struct registration *registration,
                             const struct service_definition *definition, struct error *err)
{
    for (size_t i = 0; i < definition->check_count; i++) {
        const Stored__Check *present =
            namesake(plan, registration->node->name, definition->checks[i]);

        if (present == NULL || is_owners(plan, present->origin, present->owner))
            continue;
        if (!belongs_to(present, definition) ||
            (is_applied(registration->origin) && !is_applied(present->origin)))
            return failure(err, ERR_CONFLICT,
                           "%s has a check \"%.80s\" that this apply did not create; give this one "
                           "another ID, or deregister that one",
                           registration->node->name, present->check->id);
    }
    return true;
}

/* A check that has moved to a service that is staged already must stay written. */
static void remove_dropped_checks(struct plan *plan, const struct instance *instance,
                                  const struct service_definition *definition)
{
    const struct check *check;

    DL_FOREACH(instance->checks, check) {
        const char *node = map_get(&plan->staged_checks, check_stored(check)->check->id);

        if (is_dropped(check, definition) && (node == NULL || !streq(node, instance->node->name)))
            catalog_remove_check(plan->batch, check);
    }
}

/* An instance that was registered by other means keeps its origin, and so is never removed. */
static bool stage(struct plan *plan, const Wire__Node *node, const struct instance *instance,
                  const struct service_definition *definition, struct error *err)
{
    const Stored__Instance *present = instance != NULL ? instance_stored(instance) : NULL;
    bool is_ours = present == NULL || is_owners_or_nobodys(plan, present->origin, present->owner);
    const struct registration registration = {
        .node = node,
        .keep_node = true,
        .service = definition->service,
        .checks = definition->checks,
        .check_count = definition->check_count,
        .origin = is_ours ? plan_origin(plan) : present->origin,
        .owner = is_ours ? plan->owner : present->owner,
    };

    if (!is_ours && is_applied(present->origin))
        return failure(
            err, ERR_CONFLICT,
            "service %.80s was applied by the owner %s; give it another ID, or have that "
            "owner drop it",
            definition->service->id, present->owner);
    for (size_t i = 0; i < definition->check_count; i++)
        map_put(&plan->staged_checks, definition->checks[i]->check->id,
                arena_strdup(&plan->arena, node->name));
    return may_write_checks(plan, &registration, definition, err) &&
           stage_registration(plan->provisioner->catalog, plan->batch, &registration, false, err);
}

static void list_service_differences(struct plan *plan, const Stored__Instance *present,
                                     const Wire__Service *wanted, Peerstream__V1__Change *change)
{
    Wire__Service written = *wanted;

    if (present->tags_overridden && wanted->enable_tag_override) {
        written.tags = present->service->tags;
        written.n_tags = present->service->n_tags;
    }
    list_differences(&plan->arena, present->service, &written, change);
    if (is_applied(present->origin) && !streq(present->owner, plan->owner))
        LIST_ADD(&plan->arena, change, details,
                 arena_printf(&plan->arena, "owner: none -> %s", plan->owner));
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
    if (instance_stored(instance)->origin == STORED__ORIGIN__ORIGIN_CONFIG)
        return failure(err, ERR_CONFLICT,
                       "service %s comes from the --config of %s; change it there",
                       definition->service->id, instance->node->name);

    Peerstream__V1__Change *change = plan_change(plan, CHANGE_UPDATE, resource);
    list_service_differences(plan, instance_stored(instance), definition->service, change);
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

    if (node == NULL)
        return failure(err, ERR_UNAVAILABLE,
                       "this gateway's node is not in the catalog; try again, or send it SIGHUP");
    if (instance != NULL)
        remove_dropped_checks(plan, instance, definition);
    size_t actions_before = batch_count(plan->batch);
    if (!stage(plan, node_message(node), instance, definition, err))
        return false;

    Peerstream__V1__Resource *resource = describe(plan, node_message(node), service);
    LIST_ADD(&plan->arena, plan, resources, resource);
    if (plan_takes_warnings(plan) && service_wan_endpoint(service) == NULL)
        plan_warn(plan, warning_of_loopback(&plan->arena, plan->exports_after, service->name,
                                            service->id, host_of(node_message(node), service),
                                            (unsigned)service->port));
    if (instance != NULL)
        return report_update(plan, instance, definition, resource,
                             batch_count(plan->batch) != actions_before, err);
    find_audience(plan, plan_change(plan, CHANGE_CREATE, resource), NULL, service->name);
    return true;
}

bool plan_service_ids(struct plan *plan, struct error *err UNUSED)
{
    const struct source *source = catalog_source(plan->provisioner->catalog, NULL);

    if (plan->next < plan->desired->services.count) {
        Wire__Service *service = plan->desired->definitions[plan->next++].service;

        map_put(&plan->ids, service->id, service);
        return true;
    }
    if (source != NULL)
        map_walk_start(&plan->walk, &source->services);
    plan_end_stage(plan);
    return true;
}

static void remove_if_undesired(struct plan *plan, const struct instance *instance)
{
    const Stored__Instance *stored = instance_stored(instance);
    const Wire__Service *service = stored->service;

    if (!is_owners(plan, stored->origin, stored->owner) ||
        (map_get(&plan->ids, service->id) != NULL &&
         find_instance(plan->provisioner, service->id) == instance))
        return;
    catalog_remove_instance(plan->batch, instance);
    Peerstream__V1__Resource *resource = describe(plan, instance_node(instance), service);
    find_audience(plan, plan_change(plan, CHANGE_REMOVE, resource), service->name, NULL);
}

/* Removals come first, so that a check that moves to another service ends up written. */
bool plan_service_removals(struct plan *plan, struct error *err UNUSED)
{
    const struct instance *instance = map_walk_next(&plan->inner_walk);
    const struct service *service;

    if (instance != NULL)
        remove_if_undesired(plan, instance);
    else if ((service = map_walk_next(&plan->walk)) != NULL)
        map_walk_start(&plan->inner_walk, &service->instances);
    else
        plan_end_stage(plan);
    return true;
}

bool plan_services(struct plan *plan, struct error *err)
{
    const struct config *desired = plan->desired;
    size_t place = plan->next++;

    if (place == desired->services.count) {
        plan_end_stage(plan);
        return true;
    }
    return plan_service(plan, &desired->definitions[place], err) ||
           plan_blame(&desired->services.items[place], err);
}
