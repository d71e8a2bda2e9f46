/* Imports, down the real write path. The input is a run of resources, each a kind byte, a length
 * and a value, all for one service. Whatever is accepted must leave the catalog's sums exact. */
#include "../unit/support/memory_store.h"
#include "base/loop.h"
#include "catalog/imports.h"
#include "fuzz.h"
#include "peerstream/import/stage.h"

struct step {
    struct staging staging;
    uint8_t kind;
    struct bytes value;
    bool accepted;
};

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct step *step = arg;

    step->staging.batch = batch;
    step->staging.extended = step->kind % 3 == 0;
    if (step->staging.extended)
        return stage_change(&step->staging, "web", step->value, err);
    if (step->kind % 3 == 1)
        return stage_service(&step->staging, "web", step->value, err);
    return stage_list(&step->staging, step->value, err);
}

static void on_done(void *arg, const struct error *err)
{
    ((struct step *)arg)->accepted = err == NULL;
    loop_stop();
}

static struct growth held(const struct catalog *catalog)
{
    const struct source *source = catalog_source(catalog, "far");

    if (source == NULL)
        return (struct growth){ 0 };
    return (struct growth){ (int64_t)source->instance_count, (int64_t)source->stored_bytes };
}

static void apply(struct db *db, struct step *step)
{
    static const struct write_ops ops = { prepare, on_done };
    struct growth expected = held(step->staging.catalog);

    db_submit(db, (struct scope){ 0 }, &ops, step);
    loop_run();
    if (step->accepted && step->kind % 3 == 2)
        return;
    if (step->accepted) {
        expected.instances += step->staging.growth.instances;
        expected.bytes += step->staging.growth.bytes;
    }

    struct growth found = held(step->staging.catalog);
    if (found.instances != expected.instances || found.bytes != expected.bytes ||
        (size_t)found.instances > step->staging.options->max_import_count)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct peerstream_options options = { .max_import_count = 8, .max_import_bytes = KIB };
    const struct peering peering = { .name = "far" };
    struct bytes input = bytes_of(data, size);
    struct db *db = db_new();
    struct catalog *catalog = catalog_new(db);
    struct error err;

    if (!db_open(db, memory_store_new(NULL), &err))
        abort();
    for (;;) {
        struct step step = { .staging = {
                                 .peering = &peering, .catalog = catalog, .options = &options } };
        uint64_t len;

        if (!take_u8(&input, &step.kind) || !take_varint(&input, &len) ||
            !take_bytes(&input, len, &step.value))
            break;
        apply(db, &step);
    }
    db_close(db);
    catalog_free(catalog);
    db_free(db);
    return 0;
}
