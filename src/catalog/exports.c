/* Writes the exports entry. */
#include "catalog/validate.h"
#include "catalog/write.h"

/* Equal for two exports that differ at most in their origin. The caller frees it. */
static char *export_key(const Stored__Export *export)
{
    const char **parts = xcalloc(export->n_consumers + 4, sizeof(*parts));

    parts[0] = "export";
    parts[1] = export->name;
    parts[2] = export->from_peer;
    for (size_t i = 0; i < export->n_consumers; i++)
        parts[3 + i] = export->consumers[i];
    char *key = db_key(parts);
    free(parts);
    return key;
}

/* `services export` reads the entry and writes it back, which must not disown what `apply` made. */
static Stored__Export **with_earlier_origins(struct arena *arena, const Stored__Exports *exports,
                                             const Stored__Exports *earlier)
{
    Stored__Export **result = ARENA_ARRAY(arena, Stored__Export *, exports->n_exports);
    struct map known = { 0 };

    for (size_t i = 0; i < earlier->n_exports; i++) {
        char *key = export_key(earlier->exports[i]);

        map_put(&known, key, earlier->exports[i]);
        free(key);
    }
    for (size_t i = 0; i < exports->n_exports; i++) {
        char *key = export_key(exports->exports[i]);
        Stored__Export *same = map_get(&known, key);

        result[i] = same ? same : exports->exports[i];
        free(key);
    }
    map_fini(&known, NULL);
    return result;
}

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
    if (origin == STORED__ORIGIN__ORIGIN_CATALOG)
        entry.exports = with_earlier_origins(batch_arena(batch), exports, present);
    batch_put(batch, DB_KEY("exports"), &entry);
    return true;
}
