/* Listeners belong to the member that takes the call. No peer has to confirm them. */
#include "provision/plan.h"
#include "tunnel/front/listeners.h"

static Peerstream__V1__Resource *describe(struct plan *plan, const Stored__Listener *listener)
{
    return plan_resource(plan, RESOURCE_LISTENER, listener->listen,
                         listener_summary(listener, &plan->arena));
}

static void report(void *arg, const Stored__Listener *before, const Stored__Listener *after)
{
    struct plan *plan = arg;
    Peerstream__V1__Change *change =
        plan_change(plan, CHANGE_UPDATE, describe(plan, after != NULL ? after : before));

    if (before == NULL)
        change->action = CHANGE_CREATE;
    else if (after == NULL)
        change->action = CHANGE_REMOVE;
    else
        LIST_ADD(&plan->arena, change, details,
                 arena_printf(&plan->arena, "was %s", listener_summary(before, &plan->arena)));
}

static void warn(struct plan *plan, const Stored__Listener *listener)
{
    plan_warn(plan, listener_warning(listener, &plan->arena));
    for (size_t i = 0; i < listener->n_peers; i++) {
        if (plan_find_peer(plan, listener->peers[i]) == NULL)
            plan_warn(plan, arena_printf(&plan->arena,
                                         "the listener on %s names %s, which is no peer yet",
                                         listener->listen, listener->peers[i]));
    }
}

bool plan_listeners(struct plan *plan, struct error *err)
{
    const struct listener_set set = {
        .wanted = plan->desired->listener_definitions,
        .count = plan->desired->listeners.count,
        .origin = plan_origin(plan),
        .owner = plan->owner,
        .differs = report,
        .arg = plan,
    };

    plan_end_stage(plan);
    if (!listeners_stage_set(plan->provisioner->listeners, plan->batch, &set, err))
        return false;
    for (size_t i = 0; i < set.count; i++) {
        LIST_ADD(&plan->arena, plan, resources, describe(plan, set.wanted[i]));
        warn(plan, set.wanted[i]);
    }
    return true;
}
