#include "provision/plan.h"

#include "base/text.h"
#include "peerstream/report.h"

#define MAX_WARNINGS 20

Peerstream__V1__Resource *plan_resource(struct plan *plan, Peerstream__V1__Resource__Kind kind,
                                        const char *id, const char *summary)
{
    Peerstream__V1__Resource *resource = ARENA_NEW(&plan->arena, Peerstream__V1__Resource);

    peerstream__v1__resource__init(resource);
    resource->kind = kind;
    resource->id = arena_strdup(&plan->arena, id);
    resource->summary = arena_strdup(&plan->arena, summary);
    return resource;
}

Peerstream__V1__Change *plan_change(struct plan *plan, Peerstream__V1__Change__Action action,
                                    Peerstream__V1__Resource *resource)
{
    Peerstream__V1__Change *change = ARENA_NEW(&plan->arena, Peerstream__V1__Change);

    peerstream__v1__change__init(change);
    change->action = action;
    change->resource = resource;
    LIST_ADD(&plan->arena, plan, changes, change);
    return change;
}

static void add_peer(void *arg, const struct peering_figures *peering)
{
    struct plan *plan = arg;

    if (!peering->is_attempt && !streq(peering->state, "TERMINATED"))
        LIST_ADD(&plan->arena, plan, peers, arena_strdup(&plan->arena, peering->name));
}

char **plan_find_peer(const struct plan *plan, const char *name)
{
    if (plan->n_peers == 0)
        return NULL;
    return bsearch(&name, plan->peers, plan->n_peers, sizeof(char *), compare_strings);
}

bool plan_takes_warnings(const struct plan *plan)
{
    return plan->n_warnings < MAX_WARNINGS;
}

void plan_warn(struct plan *plan, const char *text)
{
    if (text != NULL && plan_takes_warnings(plan))
        LIST_ADD(&plan->arena, plan, warnings, (char *)text);
}

Stored__Origin plan_origin(const struct plan *plan)
{
    return is_empty(plan->owner) ? STORED__ORIGIN__ORIGIN_APPLY : STORED__ORIGIN__ORIGIN_OWNED;
}

void plan_start(struct plan *plan, const struct provisioner *provisioner,
                const struct config *desired, const char *owner, struct batch *batch)
{
    plan_fini(plan);
    plan->provisioner = provisioner;
    plan->desired = desired;
    plan->owner = owner;
    plan->batch = batch;
    peering_each(provisioner->peerstream, add_peer, plan);
    if (plan->n_peers > 0)
        qsort(plan->peers, plan->n_peers, sizeof(char *), compare_strings);
}

static bool plan_all_peerings(struct plan *plan, struct error *err)
{
    plan_end_stage(plan);
    return plan_peerings(plan, err);
}

static plan_stage_fn *const stages[] = {
    plan_exports,  plan_export_changes, plan_service_ids, plan_service_removals,
    plan_services, plan_all_peerings,   plan_listeners,
};

bool plan_step(struct plan *plan, struct error *err)
{
    return stages[plan->stage](plan, err);
}

void plan_end_stage(struct plan *plan)
{
    plan->stage++;
    plan->next = 0;
}

bool plan_is_made(const struct plan *plan)
{
    return plan->stage == ARRAY_LEN(stages);
}

void plan_fini(struct plan *plan)
{
    struct map *maps[] = {
        &plan->awaited, &plan->before.services, &plan->after.services, &plan->subjects,
        &plan->ids,     &plan->staged_checks
    };

    map_walk_stop(&plan->walk);
    map_walk_stop(&plan->inner_walk);
    for (size_t i = 0; i < ARRAY_LEN(maps); i++)
        map_fini(maps[i], NULL);
    arena_fini(&plan->arena);
    *plan = (struct plan){ 0 };
}
