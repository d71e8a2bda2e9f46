#include "checks/wanted.h"

#include <utlist.h>

#include "auth/auth.h"
#include "checks/stage.h"

/* Each stage below does one small unit, and calls this once it has no more. */
static bool end_stage(struct wanted *wanted)
{
    wanted->stage++;
    wanted->next = 0;
    return true;
}

static void add_check(struct wanted *wanted, struct registration *to, Stored__Check *check)
{
    Stored__Check **checks =
        arena_grow(&wanted->arena, (void *)to->checks, to->check_count, sizeof(Stored__Check *));

    checks[to->check_count++] = check;
    to->checks = checks;
    map_put(&wanted->checks, check->check->id, check);
}

static bool note_services(struct wanted *wanted, struct batch *batch UNUSED,
                          struct error *err UNUSED)
{
    if (wanted->next == wanted->config->services.count)
        return end_stage(wanted);

    const struct service_definition *definition = &wanted->config->definitions[wanted->next++];
    struct registration *service = arena_copy(&wanted->arena, &wanted->others, sizeof(*service));
    service->service = definition->service;
    for (size_t i = 0; i < definition->check_count; i++)
        add_check(wanted, service, definition->checks[i]);
    map_put(&wanted->services, definition->service->id, service);
    return true;
}

static bool is_dropped(const struct wanted *wanted, const struct instance *instance)
{
    const Stored__Instance *stored = instance_stored(instance);

    return stored->origin == STORED__ORIGIN__ORIGIN_CONFIG &&
           map_get(&wanted->services, stored->service->id) == NULL;
}

static bool note_checks(struct wanted *wanted, struct batch *batch UNUSED, struct error *err)
{
    if (wanted->next == wanted->config->checks.count) {
        const struct source *source = catalog_source(wanted->catalog, NULL);

        if (source != NULL)
            map_walk_start(&wanted->walk, &source->services);
        return end_stage(wanted);
    }
    const struct config_item *item = &wanted->config->checks.items[wanted->next];
    Stored__Check *check = wanted->config->check_definitions[wanted->next++];
    const char *service_id = check->check->service_id;
    struct registration *service = map_get(&wanted->services, service_id);
    const struct instance *instance =
        catalog_instance(wanted->catalog, wanted->node->name, service_id);

    if (service == NULL && !is_empty(service_id) &&
        (instance == NULL || is_dropped(wanted, instance)))
        return failure(
            err, ERR_INVALID,
            "%s:%d: check \"%s\" belongs to service \"%s\", which is not defined; define "
            "it, or remove the check",
            item->file, item->line, check->check->id, service_id);
    add_check(wanted, service != NULL ? service : &wanted->others, check);
    return true;
}

static void remove_dropped_checks(const struct wanted *wanted, struct batch *batch,
                                  const struct check *checks)
{
    const struct check *check;

    DL_FOREACH(checks, check)
        if (check_stored(check)->origin == STORED__ORIGIN__ORIGIN_CONFIG &&
            map_get(&wanted->checks, check_stored(check)->check->id) == NULL)
            catalog_remove_check(batch, check);
}

/* Of an instance on another node: it repeats one of our files' at our own address. What is on a
 * node token's has been handed on to that host. */
static bool is_left_behind(const struct wanted *wanted, const struct instance *instance)
{
    const Stored__Instance *stored = instance_stored(instance);

    return stored->origin == STORED__ORIGIN__ORIGIN_CONFIG && !is_dropped(wanted, instance) &&
           streq(instance_node(instance)->address, wanted->node->address) &&
           !auth_names_node(wanted->auth, instance->node->name);
}

static bool remove_dropped(struct wanted *wanted, struct batch *batch, struct error *err UNUSED)
{
    const struct instance *instance = map_walk_next(&wanted->inner_walk);

    if (instance == NULL) {
        const struct service *service = map_walk_next(&wanted->walk);

        if (service == NULL) {
            map_walk_start(&wanted->walk, &wanted->services);
            return end_stage(wanted);
        }
        map_walk_start(&wanted->inner_walk, &service->instances);
    } else if (streq(instance->node->name, wanted->node->name)) {
        if (is_dropped(wanted, instance))
            catalog_remove_instance(batch, instance);
        else if (map_get(&wanted->services, instance_service(instance)->id) == NULL)
            remove_dropped_checks(wanted, batch, instance->checks);
    } else if (wanted->sweeps && is_left_behind(wanted, instance)) {
        catalog_remove_instance(batch, instance);
    }
    return true;
}

/* Its old checks go in the round in which its new ones come, so it is never seen with neither. */
static bool stage_services(struct wanted *wanted, struct batch *batch, struct error *err)
{
    const struct registration *service = map_walk_next(&wanted->walk);

    if (service == NULL)
        return end_stage(wanted);
    const struct instance *present =
        catalog_instance(wanted->catalog, wanted->node->name, service->service->id);
    if (present != NULL)
        remove_dropped_checks(wanted, batch, present->checks);
    return stage_registration(wanted->catalog, batch, service, false, err) ||
           failure_in(err, "service \"%s\"", service->service->id);
}

/* The address is ours to say. Metadata that was given through the catalog API stays. */
static bool stage_node(struct wanted *wanted, struct batch *batch, struct error *err)
{
    const struct node *present = catalog_node(wanted->catalog, NULL, wanted->node->name);
    struct registration registration = wanted->others;
    Wire__Node node = present != NULL ? *node_message(present) : *wanted->node;

    if (present != NULL)
        remove_dropped_checks(wanted, batch, present->checks);
    node.address = wanted->node->address;
    node.datacenter = wanted->node->datacenter;
    registration.node = &node;
    registration.keep_node = false;
    return stage_registration(wanted->catalog, batch, &registration, false, err) &&
           end_stage(wanted);
}

bool wanted_prepare(struct wanted *wanted, struct batch *batch, struct error *err)
{
    static bool (*const stages[])(struct wanted *, struct batch *, struct error *) = {
        note_services, note_checks, remove_dropped, stage_services, stage_node,
    };

    if (batch_round(batch) == 0) {
        wanted_fini(wanted);
        wanted->others = (struct registration){ .node = wanted->node,
                                                .keep_node = true,
                                                .origin = STORED__ORIGIN__ORIGIN_CONFIG };
    }
    if (!stages[wanted->stage](wanted, batch, err))
        return false;
    if (wanted->stage < ARRAY_LEN(stages))
        batch_continue(batch);
    return true;
}

void wanted_fini(struct wanted *wanted)
{
    map_walk_stop(&wanted->walk);
    map_walk_stop(&wanted->inner_walk);
    map_fini(&wanted->services, NULL);
    map_fini(&wanted->checks, NULL);
    arena_fini(&wanted->arena);
    wanted->stage = wanted->next = 0;
}
