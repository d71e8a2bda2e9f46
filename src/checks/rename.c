#include "checks/rename.h"

#include <utlist.h>

#include "catalog/write.h"

void renaming_note_saver(struct batch *batch, const char *node)
{
    Wire__Node saver = WIRE__NODE__INIT;

    saver.name = (char *)node;
    batch_put(batch, DB_KEY(SAVER_TABLE), &saver);
}

static bool moves(Stored__Origin origin)
{
    return origin != STORED__ORIGIN__ORIGIN_CATALOG && origin != STORED__ORIGIN__ORIGIN_KUBERNETES;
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

static bool move_instance(const struct catalog *catalog, struct batch *batch,
                          const Wire__Node *self, const struct instance *instance,
                          struct error *err)
{
    Stored__Instance *stored = pb_copy(batch_arena(batch), instance_stored(instance));
    const struct registration place = { .node = self,
                                        .keep_node = true,
                                        .service = stored->service };
    const struct check *check;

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
static bool make_node(const struct catalog *catalog, struct batch *batch, const struct node *old,
                      const Wire__Node *self, struct error *err)
{
    Wire__Node node = *node_message(old);

    node.id = "";
    node.name = self->name;
    node.address = self->address;
    node.datacenter = self->datacenter;
    return catalog_register(catalog, batch,
                            &(struct registration){ .node = &node, .keep_node = true }, err);
}

static bool move_node(const struct renaming *renaming, struct batch *batch, const struct node *old,
                      struct error *err)
{
    const struct registration on_node = { .node = renaming->self, .keep_node = true };
    const struct check *check;

    DL_FOREACH(old->checks, check) {
        if (renaming->leaves_some && !moves(check_stored(check)->origin))
            continue;
        catalog_remove_check(batch, check);
        if (!move_check(renaming->catalog, batch, &on_node, check, err))
            return false;
    }
    if (!renaming->leaves_some)
        batch_remove(batch, DB_KEY("node", old->name));
    return make_node(renaming->catalog, batch, old, renaming->self, err);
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
    if (moves(instance_stored(instance)->origin))
        return move_instance(renaming->catalog, batch, renaming->self, instance, err);
    renaming->leaves_some = true;
    return true;
}

void renaming_fini(struct renaming *renaming)
{
    map_walk_stop(&renaming->services);
    map_walk_stop(&renaming->instances);
    renaming->leaves_some = false;
}
