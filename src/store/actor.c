#include "store/actor.h"

static struct actor *present;

struct actor *actor_new(const char *name, const char *address)
{
    struct actor *actor = NEW(struct actor);

    *actor = (struct actor){ .name = xstrdup(name), .address = xstrdup(address), .references = 1 };
    return actor;
}

struct actor *actor_hold(struct actor *actor)
{
    if (actor != NULL)
        actor->references++;
    return actor;
}

void actor_release(struct actor *actor)
{
    if (actor == NULL || --actor->references > 0)
        return;
    free(actor->name);
    free(actor->address);
    free(actor->token_id);
    free(actor->node);
    free(actor->node_address);
    free(actor);
}

struct actor *actor_present(void)
{
    return present;
}

struct actor *actor_enter(struct actor *actor)
{
    struct actor *outer = present;

    present = actor;
    return outer;
}
