#include "tunnel/front/holders.h"

#include <utlist.h>

#include "base/text.h"
#include "catalog/catalog.h"
#include "tunnel/front/slots.h"
#include "tunnel/tunnels.h"

/* A service is one in any letter case, and an instance is not. */
static char *holder_name(const char *peer, const char *service, const char *key)
{
    char *lower = text_lower(xstrdup(service)), *name = DB_KEY(peer, lower, key);

    free(lower);
    return name;
}

static void enlist(struct port_holders *holders, struct port_holder *holder,
                   enum holder_state state)
{
    holder->state = state;
    DL_APPEND(holders->in_state[state], holder);
    holders->count_in_state[state]++;
}

struct port_holder *holder_find(const struct port_holders *holders, const char *peer,
                                const char *service, const char *key)
{
    if (map_count(&holders->by_name) == 0)
        return NULL;

    char *name = holder_name(peer, service, key);
    struct port_holder *holder = map_get(&holders->by_name, name);
    free(name);
    return holder;
}

struct port_holder *holder_get(struct port_holders *holders, const char *peer, const char *service,
                               const char *key)
{
    char *name = holder_name(peer, service, key);
    struct port_holder *holder = map_get(&holders->by_name, name);

    if (holder == NULL) {
        holder = NEW(struct port_holder);
        holder->peer = xstrdup(peer);
        holder->service = xstrdup(service);
        holder->key = xstrdup(key);
        enlist(holders, holder, HOLDER_SETTLED);
        map_put(&holders->by_name, name, holder);
    }
    free(name);
    return holder;
}

static void holder_free(void *arg)
{
    struct port_holder *holder = arg;

    free(holder->peer);
    free(holder->service);
    free(holder->key);
    free(holder);
}

void holder_enter(struct port_holders *holders, struct port_holder *holder, enum holder_state state)
{
    DL_DELETE(holders->in_state[holder->state], holder);
    holders->count_in_state[holder->state]--;
    if (state != HOLDER_SETTLED || holder->slots != NULL) {
        enlist(holders, holder, state);
        return;
    }

    char *name = holder_name(holder->peer, holder->service, holder->key);
    map_remove(&holders->by_name, name);
    holder_free(holder);
    free(name);
}

void holders_move(struct port_holders *holders, enum holder_state from, enum holder_state to)
{
    struct port_holder *holder, *next;

    DL_FOREACH_SAFE(holders->in_state[from], holder, next)
        holder_enter(holders, holder, to);
}

/* An instance's namesake from another of a hub's peers shares its holder, but not its slots. */
static bool is_slot_of(const struct port_slot *slot, const struct instance *instance)
{
    return instance != NULL && streq(slot->stored->origin, tunnel_origin_of(instance));
}

struct port_slot *holder_slot(const struct port_holder *holder, const struct instance *instance,
                              const char *name, bool assigned)
{
    struct port_slot *slot;

    DL_FOREACH(holder->slots, slot) {
        if (slot_is_assigned(slot) == assigned && streq(slot->stored->port, name) &&
            is_slot_of(slot, instance))
            return slot;
    }
    return NULL;
}

/* The names of an instance's ports, from 0; then NULL. Accepts NULL. */
static const char *nth_port_name(const struct instance *instance, size_t nth)
{
    const Wire__Service *service = instance ? instance_as_imported(instance)->service : NULL;

    if (service == NULL)
        return NULL;
    if (nth < service->n_ports)
        return service->ports[nth]->name;
    return nth == 0 && service->port != 0 ? "" : NULL;
}

static bool has_port(const struct instance *instance, const char *name)
{
    const char *other;

    for (size_t nth = 0; (other = nth_port_name(instance, nth)) != NULL; nth++) {
        if (streq(name, other))
            return true;
    }
    return false;
}

struct port_slot *holder_needless_slot(const struct port_holder *holder,
                                       const struct instance *instance)
{
    struct port_slot *slot;

    DL_FOREACH(holder->slots, slot) {
        if (!slots_cover(slot->all, slot->number) ||
            (slot_is_assigned(slot) &&
             !(is_slot_of(slot, instance) && has_port(instance, slot->stored->port))))
            return slot;
    }
    return NULL;
}

const char *holder_lacking_port(const struct port_holder *holder, const struct instance *instance)
{
    const char *name;

    for (size_t nth = 0; (name = nth_port_name(instance, nth)) != NULL; nth++) {
        if (holder_slot(holder, instance, name, true) == NULL)
            break;
    }
    return name;
}

void holders_fini(struct port_holders *holders)
{
    map_fini(&holders->by_name, holder_free);
}
