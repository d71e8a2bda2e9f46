#include "tunnel/front/holders.h"

#include <utlist.h>

#include "base/text.h"
#include "store/db.h"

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

void holders_fini(struct port_holders *holders)
{
    map_fini(&holders->by_name, holder_free);
}
