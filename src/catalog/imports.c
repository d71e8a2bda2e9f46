#include "catalog/imports.h"

#include "catalog/internal.h"

/* Field numbers of Stored__Import and Wire__Entry. */
enum {
    IMPORT_ENTRY = 3,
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

size_t import_size(const struct instance *instance)
{
    return strlen(instance->record->key) + instance->record->value.len;
}

void import_remove(struct batch *batch, const struct instance *instance)
{
    batch_remove(batch, xstrdup(instance->record->key));
}

void import_remove_service(struct batch *batch, const struct service *service)
{
    const struct instance *instance;

    if (service == NULL)
        return;
    MAP_FOREACH(&service->instances, instance)
        import_remove(batch, instance);
}

void import_remove_source(struct batch *batch, const struct source *source)
{
    const struct service *service;

    if (source == NULL)
        return;
    MAP_FOREACH(&source->services, service)
        import_remove_service(batch, service);
}

struct digest import_digest(const struct instance *instance)
{
    const Stored__Import *import = instance->record->message;

    return digest_read(pb_bytes(import->digest));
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

static void add_to_totals(const struct instance *instance)
{
    struct service *service = instance->service;
    struct digest digest = import_digest(instance);

    service->stored_bytes += import_size(instance);
    service->source->stored_bytes += import_size(instance);
    service->digest = digest_add(service->digest, digest);
    service->source->digest = digest_add(service->source->digest, digest);
}

static void take_from_totals(const struct instance *instance)
{
    struct service *service = instance->service;
    struct digest digest = import_digest(instance);

    service->stored_bytes -= import_size(instance);
    service->source->stored_bytes -= import_size(instance);
    service->digest = digest_subtract(service->digest, digest);
    service->source->digest = digest_subtract(service->source->digest, digest);
}

static void replace_import(struct catalog *catalog, struct service *service, struct node *node,
                           const char *key, const struct record *now)
{
    struct instance *instance = map_get(&service->instances, key);
    const struct record *old = instance ? instance->record : NULL;
    bool checks_alone = same_part(old, now, ENTRY_NODE) && same_part(old, now, ENTRY_SERVICE);
    enum change change = checks_alone ? CHANGE_HEALTH : CHANGE_INSTANCE;

    if (instance != NULL) {
        mark_instance(catalog, instance, change);
        take_from_totals(instance);
        instance_unlink(instance, key);
    } else {
        instance = instance_new();
    }
    if (now == NULL) {
        instance_free(instance);
        return;
    }
    instance->record = now;
    instance_link(instance, service, node, key);
    add_to_totals(instance);
    mark_instance(catalog, instance, change);
}

static void import_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    const Stored__Import *import = (now ? now : old)->message;
    const Wire__Entry *entry = import->entry;

    if (entry == NULL || entry->node == NULL || entry->service == NULL)
        return;
    struct source *source = source_obtain(catalog, import->peer);
    struct node *node = node_obtain(source, entry->node->name);
    const struct record *node_before = node_record(node);
    char *key = instance_key(node->name, entry->service->id);

    replace_import(catalog, service_obtain(source, import->service), node, key, now);
    if (!same_part(node_before, node_record(node), ENTRY_NODE))
        mark_node(catalog, node, CHANGE_NODE);
    free(key);
}

const struct table import_table = {
    .name = "import",
    .type = &stored__import__descriptor,
    .changed = import_changed,
};
