#include "provision/ownership.h"

#define GRANTS_TABLE "granted"

/* Each is by grant_key(), and gives the key of an owner that holds it. */
struct holdings {
    struct map grants, tunnels, headers;
};

struct deciding {
    struct arena *arena;
    struct map present, desired;
    struct holdings own, others;
    Stored__Grants kept;
};

static char *owner_key(const char *owner)
{
    return is_empty(owner) ? DB_KEY(GRANTS_TABLE) : DB_KEY(GRANTS_TABLE, owner);
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct provisioner *provisioner = arg;

    if (now != NULL)
        map_put(&provisioner->granted, now->key, (void *)now);
    else
        map_remove(&provisioner->granted, old->key);
}

static bool is_actors_own(const struct actor *actor, const char *key, const void *old UNUSED,
                          const void *now UNUSED)
{
    char *own = owner_key(actor->name);
    bool is_own = streq(key, own);

    free(own);
    return is_own;
}

void ownership_add_table(struct provisioner *provisioner)
{
    static const struct table table = { .name = GRANTS_TABLE,
                                        .type = &stored__grants__descriptor,
                                        .changed = on_changed,
                                        .is_open_to = is_actors_own };

    db_add_table(provisioner->db, &table, provisioner);
}

static void hold(struct arena *arena, struct map *held, const char *holder,
                 Stored__Grant *const *grants, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct grant grant = { .service = grants[i]->service,
                               .from_peer = grants[i]->from_peer,
                               .consumer = grants[i]->consumer };

        map_put(held, grant_key(arena, &grant), (void *)holder);
    }
}

static void gather_holdings(struct deciding *deciding, const struct map *records,
                            const char *own_key)
{
    const struct record *record;

    MAP_FOREACH(records, record) {
        const Stored__Grants *stored = record->message;
        struct holdings *holdings =
            streq(record->key, own_key) ? &deciding->own : &deciding->others;

        hold(deciding->arena, &holdings->grants, record->key, stored->grants, stored->n_grants);
        hold(deciding->arena, &holdings->tunnels, record->key, stored->tunnels, stored->n_tunnels);
        hold(deciding->arena, &holdings->headers, record->key, stored->headers, stored->n_headers);
    }
}

static Stored__Grant *stored_form(struct arena *arena, const struct grant *grant)
{
    Stored__Grant *stored = ARENA_NEW(arena, Stored__Grant);

    stored__grant__init(stored);
    stored->service = (char *)grant->service;
    stored->from_peer = (char *)grant->from_peer;
    stored->consumer = (char *)grant->consumer;
    return stored;
}

static bool has(const struct map *map, const char *key)
{
    return map_get(map, key) != NULL;
}

/* What was there by other means never becomes an owner's. */
static void take_ownership(struct deciding *deciding, const char *key,
                           const struct grant_fate *fate)
{
    const struct holdings *own = &deciding->own, *others = &deciding->others;
    struct arena *arena = deciding->arena;

    if (fate->before == NULL || has(&own->grants, key) || has(&others->grants, key))
        LIST_ADD(arena, &deciding->kept, grants, stored_form(arena, fate->desired));
    if (fate->desired->tunnel && (fate->before == NULL || !fate->before->tunnel ||
                                  has(&own->tunnels, key) || has(&others->tunnels, key)))
        LIST_ADD(arena, &deciding->kept, tunnels, stored_form(arena, fate->desired));
    if (fate->desired->proxy_protocol && (fate->before == NULL || !fate->before->proxy_protocol ||
                                          has(&own->headers, key) || has(&others->headers, key)))
        LIST_ADD(arena, &deciding->kept, headers, stored_form(arena, fate->desired));
}

static const struct grant *outcome(const struct deciding *deciding, const char *key,
                                   const struct grant_fate *fate)
{
    const struct holdings *own = &deciding->own, *others = &deciding->others;

    if (fate->before == NULL || (fate->desired != NULL && fate->desired->tunnel))
        return fate->desired;
    if (fate->desired == NULL && has(&own->grants, key) && !has(&others->grants, key))
        return NULL;

    struct grant *rest = arena_copy(deciding->arena, fate->before, sizeof(*rest));
    if (!has(&others->tunnels, key) && (has(&own->tunnels, key) || has(&own->grants, key)))
        rest->tunnel = false;
    if (!rest->tunnel || (has(&own->headers, key) && !has(&others->headers, key)))
        rest->proxy_protocol = false;
    return rest;
}

/* Or an owner that drops an export would hear "no changes", and think it gone. */
static void warn_if_kept(struct plan *plan, const struct deciding *deciding, const char *key,
                         const struct grant_fate *fate)
{
    const struct grant *kept = fate->after;
    bool keeps_tunnel = kept != NULL && kept->tunnel && has(&deciding->own.tunnels, key) &&
                        (fate->desired == NULL || !fate->desired->tunnel);
    const char *holder = NULL;

    if (kept != NULL && fate->desired == NULL && has(&deciding->own.grants, key))
        holder = map_get(&deciding->others.grants, key);
    bool is_whole = holder != NULL;
    if (!is_whole && keeps_tunnel)
        holder = map_get(&deciding->others.tunnels, key);
    if (holder == NULL || !plan_takes_warnings(plan))
        return;

    const char *slash = strchr(holder, '/');
    plan_warn(plan, arena_printf(&plan->arena, "the %s of %s to %s stays, since %s%s has it too",
                                 is_whole ? "export" : "tunnel", kept->service, kept->consumer,
                                 slash ? "the owner " : "an apply without --owner",
                                 slash ? slash + 1 : ""));
}

void ownership_decide(struct plan *plan, const Stored__Exports *present,
                      void (*visit)(void *arg, const struct grant_fate *fate), void *arg)
{
    struct deciding deciding = { .arena = &plan->arena, .kept = STORED__GRANTS__INIT };
    struct map concerned = { 0 };
    struct map *maps[] = { &deciding.desired,        &deciding.own.grants,
                           &deciding.own.tunnels,    &deciding.own.headers,
                           &deciding.others.grants,  &deciding.others.tunnels,
                           &deciding.others.headers, &deciding.present };
    const size_t concerning = 4; /* The first maps. */
    char *own_key = owner_key(plan->owner);
    void *grant;

    exports_grants(&plan->arena, present, &deciding.present);
    exports_grants(&plan->arena, plan->desired->exports, &deciding.desired);
    gather_holdings(&deciding, &plan->provisioner->granted, own_key);
    for (size_t i = 0; i < concerning; i++) {
        MAP_FOREACH(maps[i], grant)
            map_put(&concerned, MAP_KEY(grant), grant);
    }
    MAP_FOREACH(&concerned, grant) {
        const char *key = MAP_KEY(grant);
        struct grant_fate fate = { .before = map_get(&deciding.present, key),
                                   .desired = map_get(&deciding.desired, key) };

        fate.after = outcome(&deciding, key, &fate);
        warn_if_kept(plan, &deciding, key, &fate);
        if (fate.desired != NULL)
            take_ownership(&deciding, key, &fate);
        visit(arg, &fate);
    }
    if (deciding.kept.n_grants + deciding.kept.n_tunnels + deciding.kept.n_headers > 0)
        batch_put(plan->batch, own_key, &deciding.kept);
    else
        batch_remove(plan->batch, own_key);
    map_fini(&concerned, NULL);
    for (size_t i = 0; i < ARRAY_LEN(maps); i++)
        map_fini(maps[i], NULL);
}
