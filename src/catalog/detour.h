/* Giving out a local port in place of the address of an import that is reached by tunnel. The
 * instance's record is replaced by one that holds no far address, so no reader need know. */
#pragma once

#include "catalog/catalog.h"

struct detours {
    const char *address;
    /* The local port for one of an instance's: a named one, or "" if it has none with a name. Zero,
     * with a reason in *why_not, makes it read as critical. It is asked in the middle of a commit,
     * so it may read that instance and nothing else of the catalog. */
    uint16_t (*port_of)(void *arg, const struct instance *instance, const char *port_name,
                        const char **why_not);
};

/* Once, before the db is opened. `detours` is copied, and its address is borrowed. */
void catalog_set_detours(struct catalog *catalog, const struct detours *detours, void *arg);

/* It is tunnelled to us, and its peer's settings use tunnels. Observers hear when that changes. */
bool instance_is_detoured(const struct instance *instance);

/* Asks for its ports again. May be called from a table's callbacks or outside a commit. If any
 * differs, watches and observers hear of it. Accepts NULL. */
void catalog_renew_detour(struct catalog *catalog, const struct instance *instance);
