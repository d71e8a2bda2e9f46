/* Writes the exports entry. */
#include "catalog/validate.h"
#include "catalog/write.h"

bool catalog_set_exports(const struct catalog *catalog, struct batch *batch,
                         const Stored__Exports *exports, Stored__Origin origin, struct error *err)
{
    const Stored__Exports *present = catalog_exports(catalog);

    if (present->origin == STORED__ORIGIN__ORIGIN_CONFIG && origin != present->origin)
        return failure(err, ERR_CONFLICT,
                       "the exports are given in the --config of gateway \"%.80s\", and cannot be "
                       "changed through the API; edit that file and send it SIGHUP",
                       present->configured_by);
    if (exports == NULL) {
        batch_remove(batch, DB_KEY("exports"));
        return true;
    }
    if (!exports_validate(exports, err))
        return false;

    Stored__Exports entry = *exports;
    entry.origin = origin;
    batch_put(batch, DB_KEY("exports"), &entry);
    return true;
}
