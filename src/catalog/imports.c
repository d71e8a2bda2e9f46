#include "catalog/imports.h"

#include <utlist.h>

#include "catalog/internal.h"

/* Field numbers of Stored__Import and Wire__Entry. */
enum {
    IMPORT_ENTRY = 3,
    IMPORT_DIGEST = 4,
    ENTRY_NODE = 1,
    ENTRY_SERVICE = 2,
};

size_t import_put(struct batch *batch, const char *peer, const char *service,
                  const Wire__Entry *entry, struct digest digest)
{
    Stored__Import import = STORED__IMPORT__INIT;
    char *key = DB_KEY(import_table.name, peer, service, entry->node->name, entry->service->id);
    uint8_t digest_bytes[DIGEST_SIZE];

    digest_write(digest, digest_bytes);
    import.peer = (char *)peer;
    import.service = (char *)service;
    import.entry = (Wire__Entry *)entry;
    import.digest = pb_binary(bytes_of(digest_bytes, sizeof(digest_bytes)));

    size_t size = strlen(key) + stored__import__get_packed_size(&import);
    batch_put(batch, key, &import);
    return size;
}

size_t import_size(const struct record *record)
{
    return strlen(record->key) + record->value.len;
}

void import_remove(struct batch *batch, const struct instance *instance)
{
    batch_remove(batch, xstrdup(instance->record->key));
}

struct sweep {
    struct map_walk services, records;
    bool (*keeps)(void *arg, const char *service);
    void (*release)(void *arg);
    void *arg;
};

static bool sweep_one(void *arg, struct batch *batch)
{
    struct sweep *sweep = arg;
    const struct record *record = map_walk_next(&sweep->records);
    const struct spelling *spelling;

    if (record != NULL) {
        batch_remove(batch, xstrdup(record->key));
        return true;
    }
    const struct service *service = map_walk_next(&sweep->services);
    LL_FOREACH(service_spellings(service), spelling) {
        if (sweep->keeps != NULL && sweep->keeps(sweep->arg, spelling->name))
            continue;
        /* A second spelling is rare, and finishes the first at once. */
        while ((record = map_walk_next(&sweep->records)) != NULL)
            batch_remove(batch, xstrdup(record->key));
        map_walk_start(&sweep->records, &spelling->records);
    }
    return service != NULL;
}

static void sweep_free(void *arg)
{
    struct sweep *sweep = arg;

    map_walk_stop(&sweep->services);
    map_walk_stop(&sweep->records);
    if (sweep->release != NULL)
        sweep->release(sweep->arg);
    free(sweep);
}

void import_sweep(struct batch *batch, const struct source *source,
                  bool (*keeps)(void *arg, const char *service), void (*release)(void *arg),
                  void *arg)
{
    struct sweep *sweep = NEW(struct sweep);

    *sweep = (struct sweep){ .keeps = keeps, .release = release, .arg = arg };
    if (source == NULL || source->instance_count == 0) {
        sweep_free(sweep);
        return;
    }
    map_walk_start(&sweep->services, &source->services);
    batch_defer(batch, sweep_one, sweep_free, sweep);
}

struct digest import_digest(const struct record *record)
{
    struct bytes digest;

    return pb_find(record->value, IMPORT_DIGEST, &digest) ? digest_read(digest)
                                                          : (struct digest){ 0 };
}

/* The packed node or service of an import. We packed it, so equal parts have equal bytes. */
static struct bytes packed_part(const struct record *record, uint32_t field)
{
    struct bytes entry, part;

    if (record == NULL || !pb_find(record->value, IMPORT_ENTRY, &entry) ||
        !pb_find(entry, field, &part))
        return bytes_of(NULL, 0);
    return part;
}

static bool same_part(const struct record *a, const struct record *b, uint32_t field)
{
    return bytes_equal(packed_part(a, field), packed_part(b, field));
}

static void add_to_totals(struct service *service, const char *name, const struct record *record)
{
    struct spelling *spelling = spelling_join(service, name);
    struct digest digest = import_digest(record);

    map_put(&spelling->records, record_instance_key(record), (void *)record);
    spelling->stored_bytes += import_size(record);
    service->source->stored_bytes += import_size(record);
    spelling->digest = digest_add(spelling->digest, digest);
    service->source->digest = digest_add(service->source->digest, digest);
}

static void take_from_totals(struct service *service, const char *name, const struct record *record,
                             bool is_replaced)
{
    struct spelling *spelling = (struct spelling *)service_spelling(service, name);
    struct digest digest = import_digest(record);

    if (!is_replaced)
        map_remove(&spelling->records, record_instance_key(record));
    spelling->stored_bytes -= import_size(record);
    service->source->stored_bytes -= import_size(record);
    spelling->digest = digest_subtract(spelling->digest, digest);
    service->source->digest = digest_subtract(service->source->digest, digest);
    spelling_leave(service, name);
}

/* While an instance is there under several spellings, the last in byte order stands for it. */
static const struct record *record_for(const struct service *service, const char *key)
{
    const struct spelling *spelling, *best = NULL;
    const struct record *chosen = NULL;

    LL_FOREACH(service_spellings(service), spelling) {
        const struct record *record = map_get(&spelling->records, key);

        if (record != NULL && (best == NULL || strcmp(spelling->name, best->name) > 0)) {
            best = spelling;
            chosen = record;
        }
    }
    return chosen;
}

const struct record *import_record(const struct instance *instance)
{
    return INSTANCE_STATE(instance)->detoured
               ? record_for(instance->service, instance_own_key(instance))
               : instance->record;
}

/* Takes `record`, which is held, in place of the instance's own, which the caller releases. */
static void adopt(struct instance *instance, const struct record *record)
{
    const Stored__Import *import = record_message(record);

    instance->record = record;
    INSTANCE_STATE(instance)->import_health = entry_health_of(import->entry);
}

static void apply_detour(const struct catalog *catalog, struct instance *instance)
{
    const struct record *before = instance->record, *imported = import_record(instance);

    adopt(instance, detour_record(catalog, instance));
    INSTANCE_STATE(instance)->detoured = instance->record != imported;
    record_release(before);
}

static enum change change_between(const struct record *old, const struct record *now)
{
    bool checks_alone = same_part(old, now, ENTRY_NODE) && same_part(old, now, ENTRY_SERVICE);

    return checks_alone ? CHANGE_HEALTH : CHANGE_INSTANCE;
}

void import_show(struct catalog *catalog, struct instance *instance)
{
    const struct record *before = record_hold(instance->record);

    apply_detour(catalog, instance);
    if (!bytes_equal(before->value, instance->record->value))
        mark_instance(catalog, instance, change_between(before, instance->record));
    if (!same_part(before, instance->record, ENTRY_NODE))
        mark_node(catalog, instance->node, CHANGE_NODE);
    record_release(before);
}

static void replace_instance(struct catalog *catalog, struct service *service, struct node *node,
                             const char *key)
{
    struct instance *instance = map_get(&service->instances, key);
    const struct record *old = instance ? instance->record : NULL, *now = record_for(service, key);

    if (instance != NULL) {
        mark_instance(catalog, instance, now ? CHANGE_HEALTH : CHANGE_INSTANCE);
        instance_unlink(catalog, instance);
    } else {
        instance = instance_new();
    }
    if (now != NULL) {
        INSTANCE_STATE(instance)->detoured = false;
        adopt(instance, record_hold(now));
        instance_link(catalog, instance, service, node);
        if (instance_is_detoured(instance))
            apply_detour(catalog, instance);
        mark_instance(catalog, instance, change_between(old, instance->record));
    } else {
        instance_free(instance);
    }
    record_release(old);
}

static bool is_whole(const struct record *record)
{
    const Stored__Import *import = record ? record_message(record) : NULL;

    return import != NULL && import->entry != NULL && import->entry->node != NULL &&
           import->entry->service != NULL;
}

static void import_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;

    old = is_whole(old) ? old : NULL;
    now = is_whole(now) ? now : NULL;
    if (old == NULL && now == NULL)
        return;

    const Stored__Import *import = record_message(now ? now : old);
    struct source *source = source_obtain(catalog, import->peer);
    struct service *service = service_obtain(catalog, source, import->service);
    struct node *node = node_obtain(source, import->entry->node->name);
    const struct record *node_before = record_hold(node_record(node));

    if (now != NULL)
        add_to_totals(service, import->service, now);
    if (old != NULL)
        take_from_totals(service, import->service, old, now != NULL);
    replace_instance(catalog, service, node, record_instance_key(now ? now : old));
    if (!same_part(node_before, node_record(node), ENTRY_NODE))
        mark_node(catalog, node, CHANGE_NODE);
    record_release(node_before);
}

const struct table import_table = {
    .name = "import",
    .type = &stored__import__descriptor,
    .changed = import_changed,
    .stays_packed = true,
    .is_expendable = true,
};
