#include "checks/rename.h"

#include <utlist.h>

#include "catalog/write.h"

void renaming_note_saver(struct batch *batch, const char *node)
{
    Wire__Node saver = WIRE__NODE__INIT;

    saver.name = (char *)node;
    batch_put(batch, DB_KEY(SAVER_TABLE), &saver);
}

/* Two such nodes cannot both stay, so then everything moves. */
static bool only_respells(const struct renaming *renaming)
{
    return strcasecmp(renaming->former, renaming->self->name) == 0;
}

static bool moves(const struct renaming *renaming, Stored__Origin origin)
{
    return only_respells(renaming) || (origin != STORED__ORIGIN__ORIGIN_CATALOG &&
                                       origin != STORED__ORIGIN__ORIGIN_KUBERNETES);
}

static struct registration on_new_node(const struct renaming *renaming)
{
    return (struct registration){ .node = renaming->self,
                                  .respells_node = only_respells(renaming),
                                  .keep_node = true };
}

/* One at a time, since each keeps its own origin. */
static bool move_check(const struct catalog *catalog, struct batch *batch,
                       const struct registration *place, const struct check *check,
                       struct error *err)
{
    Stored__Check *stored = pb_copy(batch_arena(batch), check_stored(check));
    struct registration registration = *place;

    registration.checks = &stored;
    registration.check_count = 1;
    registration.origin = stored->origin;
    registration.owner = stored->owner;
    return catalog_register(catalog, batch, &registration, err);
}

static bool move_instance(const struct renaming *renaming, struct batch *batch,
                          const struct instance *instance, struct error *err)
{
    const struct catalog *catalog = renaming->catalog;
    const Wire__Node *self = renaming->self;
    Stored__Instance *stored = pb_copy(batch_arena(batch), instance_stored(instance));
    struct registration place = on_new_node(renaming);
    const struct check *check;

    place.service = stored->service;
    catalog_remove_instance(batch, instance);
    if (catalog_instance(catalog, self->name, stored->service->id) != NULL)
        return true;
    DL_FOREACH(instance->checks, check) {
        if (!move_check(catalog, batch, &place, check, err))
            return false;
    }
    /* Last and as it is, since each of those wrote it with that check's origin. */
    stored->node = self->name;
    batch_put(batch, DB_KEY("instance", self->name, stored->service->id), stored);
    return true;
}

/* The metadata that the old node was given goes too. Its ID followed from its name. */
static bool make_node(const struct renaming *renaming, struct batch *batch, const struct node *old,
                      struct error *err)
{
    const Wire__Node *self = renaming->self;
    struct registration registration = on_new_node(renaming);
    Wire__Node node = *node_message(old);

    node.id = "";
    node.name = self->name;
    node.address = self->address;
    node.datacenter = self->datacenter;
    registration.node = &node;
    return catalog_register(renaming->catalog, batch, &registration, err);
}

static bool move_node(const struct renaming *renaming, struct batch *batch, const struct node *old,
                      struct error *err)
{
    const struct registration on_node = on_new_node(renaming);
    const struct check *check;

    DL_FOREACH(old->checks, check) {
        if (renaming->leaves_some && !moves(renaming, check_stored(check)->origin))
            continue;
        catalog_remove_check(batch, check);
        if (!move_check(renaming->catalog, batch, &on_node, check, err))
            return false;
    }
    if (!renaming->leaves_some)
        batch_remove(batch, DB_KEY("node", old->name));
    return make_node(renaming, batch, old, err);
}

bool renaming_prepare(struct renaming *renaming, struct batch *batch, struct error *err)
{
    const struct node *old = catalog_node(renaming->catalog, NULL, renaming->former);

    if (old == NULL || streq(old->name, renaming->self->name))
        return true;
    if (batch_round(batch) == 0) {
        renaming_fini(renaming);
        map_walk_start(&renaming->services, &old->source->services);
    }
    const struct instance *instance = map_walk_next(&renaming->instances);
    if (instance == NULL) {
        const struct service *service = map_walk_next(&renaming->services);

        if (service == NULL)
            return move_node(renaming, batch, old, err);
        map_walk_start(&renaming->instances, &service->instances);
    }
    batch_continue(batch);
    if (instance == NULL || instance->node != old)
        return true;
    if (moves(renaming, instance_stored(instance)->origin))
        return move_instance(renaming, batch, instance, err);
    renaming->leaves_some = true;
    return true;
}

void renaming_fini(struct renaming *renaming)
{
    map_walk_stop(&renaming->services);
    map_walk_stop(&renaming->instances);
    renaming->leaves_some = false;
}
