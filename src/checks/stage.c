#include "checks/stage.h"

#include <utlist.h>

/* A later action on a key replaces an earlier one, so those that are defined again come back. */
static void remove_checks(struct batch *batch, const struct instance *instance)
{
    const struct check *check;

    if (instance == NULL)
        return;
    DL_FOREACH(instance->checks, check)
        if (!streq(check_message(check)->check->type, MAINTENANCE_TYPE))
            catalog_remove_check(batch, check);
}

bool stage_registration(const struct catalog *catalog, struct batch *batch,
                        const struct registration *registration, struct error *err)
{
    const char *node = registration->node->name;
    struct arena *arena = batch_arena(batch);
    Stored__Check **checks = ARENA_ARRAY(arena, Stored__Check *, registration->check_count);
    struct registration staged = *registration;

    for (size_t i = 0; i < registration->check_count; i++) {
        checks[i] = pb_copy(arena, registration->checks[i]);
        const struct check *present = catalog_check(catalog, node, checks[i]->check->id);
        if (present != NULL && check_message(present)->probe != NULL)
            checks[i]->check->status = "";
    }
    if (registration->replace_checks && registration->service != NULL)
        remove_checks(batch, catalog_instance(catalog, node, registration->service->id));
    staged.checks = checks;
    staged.replace_checks = false;
    return catalog_register(catalog, batch, &staged, err);
}
