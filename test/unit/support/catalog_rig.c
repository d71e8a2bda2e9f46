#include "catalog_rig.h"

#include <event2/event.h>

#include "base/loop.h"
#include "catalog/imports.h"
#include "memory_store.h"

static void open_catalog(struct rig *rig)
{
    rig->db = db_new();
    rig->catalog = catalog_new(rig->db);
    if (!db_open(rig->db, memory_store_new(rig->disk), &rig->err))
        abort();
}

static void close_catalog(struct rig *rig)
{
    db_close(rig->db);
    catalog_free(rig->catalog);
    db_free(rig->db);
}

int rig_setup(void **state)
{
    struct rig *rig = NEW(struct rig);

    rig->disk = memory_disk_new();
    open_catalog(rig);
    *state = rig;
    return 0;
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;

    close_catalog(rig);
    memory_disk_free(rig->disk);
    free(rig);
    loop_fini();
    return 0;
}

void rig_restart(struct rig *rig)
{
    close_catalog(rig);
    open_catalog(rig);
}

struct pending {
    struct rig *rig;
    bool (*prepare)(void *arg, struct batch *batch, struct error *err);
    void *arg;
    bool done, ok;
};

static bool prepare_pending(void *arg, struct batch *batch, struct error *err)
{
    const struct pending *pending = arg;

    return pending->prepare == NULL || pending->prepare(pending->arg, batch, err);
}

static void finish_pending(void *arg, const struct error *err)
{
    struct pending *pending = arg;

    pending->done = true;
    pending->ok = err == NULL;
    if (err != NULL)
        pending->rig->err = *err;
}

bool rig_write(struct rig *rig, bool (*prepare)(void *arg, struct batch *batch, struct error *err),
               void *arg)
{
    static const struct write_ops ops = { .prepare = prepare_pending, .done = finish_pending };
    struct pending pending = { .rig = rig, .prepare = prepare, .arg = arg };

    db_submit(rig->db, (struct scope){ 0 }, &ops, &pending);
    while (!pending.done)
        event_base_loop(loop_base(), EVLOOP_ONCE);
    return pending.ok;
}

void rig_settle(struct rig *rig)
{
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
    rig_write(rig, NULL, NULL);
}

struct operands {
    const struct catalog *catalog;
    const struct registration *registration;
    const char *node, *id, *peer;
    const Wire__Entry *entry;
};

static bool prepare_register(void *arg, struct batch *batch, struct error *err)
{
    const struct operands *operands = arg;

    return catalog_register(operands->catalog, batch, operands->registration, err);
}

bool rig_register(struct rig *rig, struct registration registration)
{
    return rig_write(rig, prepare_register,
                     &(struct operands){ .catalog = rig->catalog, .registration = &registration });
}

bool rig_put(struct rig *rig, const char *node_name, const char *service_name, const char *id,
             const char *status)
{
    char *check_id = xasprintf("%s-up", id);
    Wire__Node node = sample_node(node_name);
    Wire__Service service = sample_service(service_name, id);
    Wire__Check check = sample_check(check_id, id, status);
    Stored__Check stored = STORED__CHECK__INIT, *checks[] = { &stored };

    stored.check = &check;
    bool ok = rig_register(rig, (struct registration){ .node = &node,
                                                       .service = &service,
                                                       .checks = checks,
                                                       .check_count = status != NULL });
    free(check_id);
    return ok;
}

static bool prepare_remove(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct operands *operands = arg;

    if (operands->id != NULL)
        catalog_remove_instance(batch,
                                catalog_instance(operands->catalog, operands->node, operands->id));
    else
        catalog_remove_node(batch, catalog_node(operands->catalog, NULL, operands->node));
    return true;
}

void rig_remove(struct rig *rig, const char *node, const char *id)
{
    rig_write(rig, prepare_remove,
              &(struct operands){ .catalog = rig->catalog, .node = node, .id = id });
}

static bool prepare_import(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct operands *operands = arg;
    const Wire__Entry *entry = operands->entry;

    if (entry != NULL)
        import_put(batch, operands->peer, entry->service->name, entry,
                   digest_of(bytes_of_string(entry->service->id)));
    else
        import_sweep(batch, catalog_source(operands->catalog, operands->peer), NULL, NULL, NULL);
    return true;
}

void rig_import_entry(struct rig *rig, const char *peer, const Wire__Entry *entry)
{
    rig_write(rig, prepare_import,
              &(struct operands){ .catalog = rig->catalog, .peer = peer, .entry = entry });
}

void rig_import(struct rig *rig, const char *peer, const char *name, const char *id,
                const char *status)
{
    Wire__Node node = sample_node("far-1");
    Wire__Service service = sample_service(name, id);
    Wire__Check check = sample_check("overall", id, status), *checks[] = { &check };
    Wire__Entry entry = WIRE__ENTRY__INIT;

    entry.node = &node;
    entry.service = &service;
    entry.checks = checks;
    entry.n_checks = 1;
    rig_import_entry(rig, peer, &entry);
}

void rig_drop_imports(struct rig *rig, const char *peer)
{
    rig_import_entry(rig, peer, NULL);
}

Wire__Node sample_node(const char *name)
{
    Wire__Node node = WIRE__NODE__INIT;

    node.name = (char *)name;
    node.address = "192.0.2.1";
    return node;
}

Wire__Service sample_service(const char *name, const char *id)
{
    Wire__Service service = WIRE__SERVICE__INIT;

    service.name = (char *)name;
    service.id = (char *)id;
    service.port = 80;
    return service;
}

Wire__Check sample_check(const char *id, const char *service_id, const char *status)
{
    Wire__Check check = WIRE__CHECK__INIT;

    check.id = (char *)id;
    check.service_id = (char *)service_id;
    check.status = (char *)status;
    return check;
}
