/* Each instance is reviewed whenever it, or a port of its, has changed. A review plans at most one
 * change, many instances' plans share a write, and after the write each is reviewed again. */
#include "tunnel/front/ports.h"

#include <strings.h>
#include <utlist.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/slices.h"
#include "base/text.h"
#include "catalog/detour.h"
#include "cluster/cluster.h"
#include "tunnel/front/holders.h"
#include "tunnel/front/slots.h"
#include "tunnel/tunnels.h"

#define TABLE "tunnel_port"
#define PLANS_PER_WRITE 256
#define LOOK_AGAIN (10 * SECOND) /* For numbers that other programs held. */

struct port_plan {
    struct port_slot *slot;
    const Stored__TunnelPort *record; /* NULL to remove it. */
};

struct tunnel_ports {
    struct db *db;
    struct catalog *catalog;
    const struct cluster *cluster;
    struct port_slots slots;
    struct port_holders holders;
    size_t assigned_count;
    uint64_t last_freed_order;
    char *none_left; /* The reason that such an instance is given. */

    struct sliced_work *reviewing;
    struct port_plan plans[PLANS_PER_WRITE];
    size_t plan_count;
    struct arena plan_memory;
    bool plans_are_outdated, is_writing, leads;
    struct timer *pause, *look_again;
    struct backoff backoff;
};

static char *record_key(uint32_t number)
{
    return xasprintf(TABLE "/%u", number);
}

static void ask_for_review(struct tunnel_ports *ports, struct port_holder *holder)
{
    if (holder->state == HOLDER_SETTLED || holder->state == HOLDER_WAITING)
        holder_enter(&ports->holders, holder, HOLDER_TO_REVIEW);
    sliced_work_wake(ports->reviewing);
}

/* NULL unless it is there, and is reached by tunnel. */
static const struct instance *find_instance(const struct tunnel_ports *ports, const char *peer,
                                            const char *service, const char *key)
{
    const struct service *found = catalog_service(ports->catalog, peer, service);
    const struct instance *instance = found ? map_get(&found->instances, key) : NULL;

    return instance != NULL && instance_is_detoured(instance) ? instance : NULL;
}

static const struct instance *instance_of(const struct tunnel_ports *ports,
                                          const struct port_holder *holder)
{
    return find_instance(ports, holder->peer, holder->service, holder->key);
}

static void renew_detour(struct tunnel_ports *ports, const struct port_holder *holder)
{
    if (holder != NULL)
        catalog_renew_detour(ports->catalog, instance_of(ports, holder));
}

/* What clients are told. */

static uint16_t port_of(void *arg, const struct instance *instance, const char *port_name,
                        const char **why_not)
{
    struct tunnel_ports *ports = arg;
    const struct service *service = instance->service;
    const struct port_holder *holder = holder_find(&ports->holders, service->source->peer,
                                                   service->name, instance_own_key(instance));
    const struct port_slot *slot = holder ? holder_slot(holder, instance, port_name, true) : NULL;

    if (slot != NULL && slot->entrance.problem == NULL)
        return slot->number;
    /* Whoever holds the port in our place is not this instance, so the number is withheld. */
    if (slot != NULL)
        *why_not = slot->entrance.problem;
    else if (holder != NULL && holder->found_none_left)
        *why_not = ports->none_left;
    else
        *why_not = "it has no tunnel port yet; if that lasts, no port is left in the leader's "
                   "--tunnel-ports";
    return 0;
}

static void on_problem_changed(struct entrance *entrance)
{
    const struct port_slot *slot = CONTAINER_OF(entrance, struct port_slot, entrance);

    renew_detour(CONTAINER_OF(slot->all, struct tunnel_ports, slots), slot->holder);
}

/* Reviews. */

static void plan(struct tunnel_ports *ports, struct port_holder *holder, struct port_slot *slot,
                 const Stored__TunnelPort *record)
{
    ports->plans[ports->plan_count++] =
        (struct port_plan){ slot, record ? pb_copy(&ports->plan_memory, record) : NULL };
    slot->is_planned = true;
    holder->found_none_left = false;
    holder_enter(&ports->holders, holder, HOLDER_PLANNED);
}

static void plan_release(struct tunnel_ports *ports, struct port_slot *slot)
{
    Stored__TunnelPort freed = *slot->stored;

    freed.freed_order = ++ports->last_freed_order;
    plan(ports, slot->holder, slot, slots_cover(&ports->slots, slot->number) ? &freed : NULL);
}

static void wait_for_port(struct tunnel_ports *ports, struct port_holder *holder)
{
    holder_enter(&ports->holders, holder, HOLDER_WAITING);
    if (!timer_is_pending(ports->look_again))
        timer_start(ports->look_again, LOOK_AGAIN);
    if (holder->found_none_left)
        return;
    holder->found_none_left = true;
    log_throttled(LOG_LEVEL_WARN, "an instance of %s from %s reads as critical: %s",
                  holder->service, holder->peer, ports->none_left);
    renew_detour(ports, holder);
}

/* If the number that it tries is taken, the holder stays where it is, for the next step. */
static void plan_assignment(struct tunnel_ports *ports, struct port_holder *holder,
                            const struct instance *instance, const char *name)
{
    Stored__TunnelPort assigned = STORED__TUNNEL_PORT__INIT;
    struct port_slot *slot = holder_slot(holder, instance, name, false);

    if ((slot == NULL || !slot_claim(slot)) && !slots_claim_next(&ports->slots, &slot)) {
        wait_for_port(ports, holder);
        return;
    }
    if (slot == NULL)
        return;
    assigned.number = slot->number;
    assigned.peer = holder->peer;
    assigned.service = holder->service;
    assigned.node = instance_node(instance)->name;
    assigned.id = instance_service(instance)->id;
    assigned.origin = (char *)tunnel_origin_of(instance);
    assigned.port = (char *)name;
    plan(ports, holder, slot, &assigned);
}

static void listen_on_slots(struct tunnel_ports *ports, const struct port_holder *holder)
{
    struct port_slot *slot;
    bool has_new_problem = false;

    DL_FOREACH(holder->slots, slot) {
        if (slot_is_assigned(slot) && slot->entrance.kind == NULL) {
            slot_listen(slot);
            has_new_problem |= slot->entrance.problem != NULL;
        }
    }
    if (has_new_problem)
        renew_detour(ports, holder);
}

static void review(struct tunnel_ports *ports, struct port_holder *holder)
{
    listen_on_slots(ports, holder);

    const struct instance *instance = instance_of(ports, holder);
    struct port_slot *needless = holder_needless_slot(holder, instance);
    const char *name = holder_lacking_port(holder, instance);

    if (needless == NULL && name == NULL) {
        holder->found_none_left = false;
        holder_enter(&ports->holders, holder, HOLDER_SETTLED);
    } else if (!ports->leads) {
        holder_enter(&ports->holders, holder, HOLDER_WAITING);
    } else if (needless != NULL) {
        plan_release(ports, needless);
    } else {
        plan_assignment(ports, holder, instance, name);
    }
}

/* Writes. */

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    const struct tunnel_ports *ports = arg;

    if (ports->plans_are_outdated || !cluster_is_leader(ports->cluster))
        return failure(err, ERR_UNAVAILABLE, "the ports or the leader have changed meanwhile");
    for (size_t i = 0; i < ports->plan_count; i++) {
        const struct port_plan *planned = &ports->plans[i];

        if (planned->record != NULL)
            batch_put(batch, record_key(planned->slot->number), planned->record);
        else
            batch_remove(batch, record_key(planned->slot->number));
    }
    return true;
}

static void on_written(void *arg, const struct error *err)
{
    struct tunnel_ports *ports = arg;

    for (size_t i = 0; i < ports->plan_count; i++) {
        ports->plans[i].slot->is_planned = false;
        slot_tidy(ports->plans[i].slot);
    }
    arena_fini(&ports->plan_memory);
    ports->plan_count = 0;
    ports->is_writing = ports->plans_are_outdated = false;
    holders_move(&ports->holders, HOLDER_PLANNED, HOLDER_TO_REVIEW);
    if (err == NULL) {
        ports->backoff = (struct backoff){ 0 };
        sliced_work_wake(ports->reviewing);
        return;
    }
    log_throttled(err->kind == ERR_UNAVAILABLE ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN,
                  "tunnel ports were not stored, and will be tried again: %s", err->text);
    slots_list_anew(&ports->slots);
    timer_start(ports->pause, backoff_next(&ports->backoff, 50, 5 * SECOND));
}

static struct port_holder *next_to_review(const struct tunnel_ports *ports)
{
    struct port_holder *const *in_state = ports->holders.in_state;

    /* Those who have waited get a freed port before any newcomer. */
    if (in_state[HOLDER_WAITING] != NULL && ports->leads && slots_may_have_more(&ports->slots))
        return in_state[HOLDER_WAITING];
    return in_state[HOLDER_TO_REVIEW];
}

static bool step(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct tunnel_ports *ports = arg;
    struct port_holder *holder = next_to_review(ports);

    if (ports->is_writing || timer_is_pending(ports->pause) || !cluster_is_ready(ports->cluster))
        return false;
    if (holder != NULL && ports->plan_count < PLANS_PER_WRITE) {
        review(ports, holder);
        return true;
    }
    if (ports->plan_count > 0) {
        ports->is_writing = true;
        db_submit(ports->db, (struct scope){ "tunnel ports", NULL }, &ops, ports);
    }
    return false;
}

/* What changes around it. */

static void resume(void *arg)
{
    const struct tunnel_ports *ports = arg;

    sliced_work_wake(ports->reviewing);
}

static void look_again(void *arg)
{
    struct tunnel_ports *ports = arg;

    ports->slots.has_listed_all = false;
    resume(ports);
}

static void on_cluster_changed(void *arg)
{
    struct tunnel_ports *ports = arg;

    if (ports->leads != cluster_is_leader(ports->cluster)) {
        ports->leads = !ports->leads;
        slots_list_anew(&ports->slots);
        holders_move(&ports->holders, HOLDER_WAITING, HOLDER_TO_REVIEW);
    }
    resume(ports);
}

static void on_instance_changed(void *arg, const char *peer, const char *service, const char *key)
{
    struct tunnel_ports *ports = arg;

    if (peer == NULL)
        return;

    struct port_holder *holder = find_instance(ports, peer, service, key) != NULL
                                     ? holder_get(&ports->holders, peer, service, key)
                                     : holder_find(&ports->holders, peer, service, key);
    if (holder != NULL)
        ask_for_review(ports, holder);
}

static void detach_slot(struct tunnel_ports *ports, struct port_slot *slot)
{
    struct port_holder *holder = slot->holder;

    ports->assigned_count -= slot_is_assigned(slot);
    DL_DELETE(holder->slots, slot);
    slot->holder = NULL;
    slot->stored = NULL;
    ask_for_review(ports, holder);
}

static void attach_slot(struct tunnel_ports *ports, struct port_slot *slot,
                        const Stored__TunnelPort *stored)
{
    char *key = instance_key(stored->node, stored->id);

    slot->stored = stored;
    slot->holder = holder_get(&ports->holders, stored->peer, stored->service, key);
    DL_APPEND(slot->holder->slots, slot);
    ports->assigned_count += slot_is_assigned(slot);
    ports->last_freed_order = MAX(ports->last_freed_order, stored->freed_order);
    ask_for_review(ports, slot->holder);
    free(key);
}

static void on_record_changed(void *arg, const struct record *old, const struct record *now)
{
    struct tunnel_ports *ports = arg;
    uint64_t number;

    if (!text_to_uint((now ? now : old)->key + strlen(TABLE "/"), UINT16_MAX, &number))
        return;

    struct port_slot *slot = slot_at(&ports->slots, (uint16_t)number);
    const struct port_holder *before = slot->holder;

    if (before != NULL)
        detach_slot(ports, slot);
    if (now != NULL)
        attach_slot(ports, slot, record_message(now));
    if (!slot_is_assigned(slot))
        ports->slots.has_listed_all = false;
    ports->plans_are_outdated = ports->plan_count > 0;
    renew_detour(ports, before);
    renew_detour(ports, slot->holder);
    slot_tidy(slot);
}

struct tunnel_ports *tunnel_ports_new(const struct tunnel_front_options *options, struct db *db,
                                      struct catalog *catalog, struct cluster *cluster,
                                      struct tunnels *tunnels, const struct listeners *listeners)
{
    static const struct entrance_kind kind = { "a tunnel port", slot_carry, on_problem_changed };
    static const struct catalog_observer observer = { .instance_changed = on_instance_changed };
    static const struct table table = {
        .name = TABLE,
        .type = &stored__tunnel_port__descriptor,
        .changed = on_record_changed,
        .is_expendable = true,
    };
    struct tunnel_ports *ports = NEW(struct tunnel_ports);

    ports->db = db;
    ports->catalog = catalog;
    ports->cluster = cluster;
    ports->slots = (struct port_slots){
        .options = *options, .kind = &kind, .tunnels = tunnels, .listeners = listeners
    };
    ports->none_left = xasprintf("no tunnel port is left in --tunnel-ports %u-%u; widen the range",
                                 options->first_port, options->last_port);
    ports->reviewing = sliced_work_new("assigning tunnel ports", step, ports);
    ports->pause = timer_new(resume, ports);
    ports->look_again = timer_new(look_again, ports);
    db_add_table(db, &table, ports);
    catalog_observe(catalog, &observer, ports);
    catalog_set_detours(catalog, &(struct detours){ ports->slots.options.address, port_of }, ports);
    cluster_watch(cluster, on_cluster_changed, ports);
    return ports;
}

void tunnel_ports_free(struct tunnel_ports *ports)
{
    slots_fini(&ports->slots);
    holders_fini(&ports->holders);
    sliced_work_free(ports->reviewing);
    timer_free(ports->pause);
    timer_free(ports->look_again);
    arena_fini(&ports->plan_memory);
    free(ports->none_left);
    free(ports);
}

bool tunnel_ports_check(const struct tunnel_ports *ports, const char *peer, const char *service,
                        struct error *err)
{
    const struct port_holder *holder;

    DL_FOREACH(ports->holders.in_state[HOLDER_WAITING], holder) {
        if (streq(holder->peer, peer) &&
            (service == NULL || strcasecmp(holder->service, service) == 0))
            return failure(err, ERR_LIMIT, "an instance of %.80s reads as critical: %s",
                           holder->service, ports->none_left);
    }
    return true;
}

struct tunnel_port_counts tunnel_ports_count(const struct tunnel_ports *ports)
{
    return (struct tunnel_port_counts){ ports->assigned_count,
                                        ports->holders.count_in_state[HOLDER_WAITING] };
}
