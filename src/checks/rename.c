#include "checks/rename.h"

#include <utlist.h>

#include "catalog/write.h"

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

bool stage_rename(const struct catalog *catalog, struct batch *batch, const char *former,
                  const Wire__Node *self, struct error *err)
{
    const struct node *old = catalog_node(catalog, NULL, former);
    const struct registration on_node = { .node = self, .keep_node = true };
    const struct instance *instance;
    const struct check *check;
    bool is_emptied = true;

    if (old == NULL || streq(former, self->name))
        return true;
    DL_FOREACH(old->instances, instance) {
        if (!moves(instance_stored(instance)->origin))
            is_emptied = false;
        else if (!move_instance(catalog, batch, self, instance, err))
            return false;
    }
    DL_FOREACH(old->checks, check) {
        if (!is_emptied && !moves(check_stored(check)->origin))
            continue;
        catalog_remove_check(batch, check);
        if (!move_check(catalog, batch, &on_node, check, err))
            return false;
    }
    if (is_emptied)
        catalog_remove_node(batch, old);
    return make_node(catalog, batch, old, self, err);
}
