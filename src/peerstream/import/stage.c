#include "peerstream/import/stage.h"

#include "base/text.h"
#include "catalog/imports.h"
#include "peerstream/core.h"
#include "peerstream/import/entry.h"
#include "peerstream/settings.h"
#include "peerstream/token.h"

/* One service being brought up to date. */
struct update {
    struct staging *staging;
    const char *name;
    const struct spelling *held; /* NULL if we have none of it. */
    struct map named;           /* The keys that the message has dealt with. */
    struct digest digest;       /* Of the service, once the actions so far are applied. */
};

static const struct record *held_instance(const struct update *update, const char *key)
{
    return update->held ? map_get(&update->held->records, key) : NULL;
}

static void discount(struct update *update, const struct record *instance)
{
    update->digest = digest_subtract(update->digest, import_digest(instance));
    update->staging->growth.instances--;
    update->staging->growth.bytes -= (int64_t)import_size(instance);
}

/* Our own exporters always encode an instance alike, and must recognise the digest. Consul
 * shuffles its maps, which must not count as a change. */
static struct digest entry_digest(const struct update *update, const Wire__Entry *entry,
                                  struct bytes received)
{
    struct buffer canonical = { 0 };

    if (update->staging->extended)
        return digest_of(received);
    pb_pack(&canonical, entry);
    struct digest digest = digest_of(buffer_bytes(&canonical));
    buffer_fini(&canonical);
    return digest;
}

static void put_entry(struct update *update, const char *key, Wire__Entry *entry,
                      struct digest digest)
{
    struct staging *staging = update->staging;
    const struct record *held = held_instance(update, key);

    if (held != NULL && digest_equal(import_digest(held), digest))
        return;
    if (held != NULL)
        discount(update, held);
    update->digest = digest_add(update->digest, digest);
    staging->growth.instances++;
    staging->growth.bytes +=
        (int64_t)import_put(staging->batch, staging->peering->name, update->name, entry, digest);
}

static bool stage_entry(struct update *update, struct bytes received, struct error *err)
{
    struct arena arena = { 0 };
    Wire__Entry *entry = entry_decode(&arena, update->name, received, err);

    if (entry != NULL) {
        char *key = instance_key(entry->node->name, entry->service->id);

        if (map_put(&update->named, key, update) == NULL)
            put_entry(update, key, entry, entry_digest(update, entry, received));
        free(key);
    }
    arena_fini(&arena);
    return entry != NULL;
}

static void remove_unless_named(struct update *update, const char *key)
{
    const struct record *held = held_instance(update, key);

    if (held == NULL || map_put(&update->named, key, update) != NULL)
        return;
    discount(update, held);
    batch_remove(update->staging->batch, xstrdup(held->key));
}

static void stage_removals(struct update *update, const Wire__ServiceChange *change)
{
    const struct record *instance;

    for (size_t i = 0; i < change->n_removals; i++) {
        char *key = instance_key(change->removals[i]->node, change->removals[i]->id);

        remove_unless_named(update, key);
        free(key);
    }
    if (change->replace && update->held != NULL) {
        MAP_FOREACH(&update->held->records, instance)
            remove_unless_named(update, MAP_KEY(instance));
    }
}

static bool too_many(const struct staging *staging, struct error *err)
{
    return failure(err, ERR_LIMIT,
                   "over the importer's limit of %zu instances or services from one peer; export "
                   "less, or raise its --max-import-count",
                   staging->peering->ps->options.max_import_count);
}

/* What does not grow is always taken, so that a peer that is over a limit can get under it. While
 * all of `going` may yet be removed, that much is allowed for. */
static bool check_limits(const struct staging *staging, const struct spelling *going,
                         struct error *err)
{
    const struct peerstream *ps = staging->peering->ps;
    const struct source *source = catalog_source(ps->catalog, staging->peering->name);
    struct growth growth = staging->growth, total = staging->in_flight;

    if (going != NULL) {
        growth.instances -= (int64_t)going->count;
        growth.bytes -= (int64_t)going->stored_bytes;
    }
    total.instances += growth.instances + (source ? (int64_t)source->instance_count : 0);
    total.bytes += growth.bytes + (source ? (int64_t)source->stored_bytes : 0);
    if (growth.instances > 0 && (size_t)total.instances > ps->options.max_import_count)
        return too_many(staging, err);
    if (growth.bytes > 0 && (size_t)total.bytes > ps->options.max_import_bytes)
        return failure(err, ERR_LIMIT,
                       "over the importer's limit of %zu bytes from one peer; export less, or "
                       "raise its --max-import-bytes",
                       ps->options.max_import_bytes);
    return true;
}

static bool stage_update(struct staging *staging, const char *name,
                         const Wire__ServiceChange *change, struct error *err)
{
    const struct peering *peering = staging->peering;
    struct update update = {
        .staging = staging,
        .name = name,
        .held = service_spelling(catalog_service(peering->ps->catalog, peering->name, name), name),
    };
    bool ok = change->n_entries <= peering->ps->options.max_import_count || too_many(staging, err);

    if (update.held != NULL)
        update.digest = update.held->digest;
    /* Backwards, so that of two entries for one instance the last wins. */
    for (size_t i = change->n_entries; ok && i > 0; i--)
        ok = stage_entry(&update, pb_bytes(change->entries[i - 1]), err) &&
             check_limits(staging, update.held, err);
    if (ok)
        stage_removals(&update, change);
    map_fini(&update.named, NULL);

    if (ok && !change->replace &&
        !digest_equal(update.digest, digest_read(pb_bytes(change->digest))))
        return failure(err, ERR_CONFLICT, "this change was made for another version of %s", name);
    return ok && check_limits(staging, NULL, err);
}

static void *unpack(const struct staging *staging, const ProtobufCMessageDescriptor *type,
                    struct bytes value, struct error *err)
{
    return pb_unpack(batch_arena(staging->batch), type, value, err);
}

bool stage_service(struct staging *staging, const char *name, struct bytes value, struct error *err)
{
    const Wire__ExportedService *service =
        unpack(staging, &wire__exported_service__descriptor, value, err);
    Wire__ServiceChange change = WIRE__SERVICE_CHANGE__INIT;

    if (service == NULL)
        return false;
    change.entries = service->entries;
    change.n_entries = service->n_entries;
    change.replace = true;
    return stage_update(staging, name, &change, err);
}

bool stage_change(struct staging *staging, const char *name, struct bytes value, struct error *err)
{
    const Wire__ServiceChange *change =
        unpack(staging, &wire__service_change__descriptor, value, err);

    return change != NULL && stage_update(staging, name, change, err);
}

static bool is_listed(const Wire__ServiceList *sorted, const char *name)
{
    return name != NULL && sorted->n_names > 0 &&
           bsearch(&name, sorted->names, sorted->n_names, sizeof(char *), compare_strings) != NULL;
}

bool stage_list(struct staging *staging, struct bytes value, struct error *err)
{
    const struct peering *peering = staging->peering;
    const struct source *source = catalog_source(peering->ps->catalog, peering->name);
    Wire__ServiceList *list = unpack(staging, &wire__service_list__descriptor, value, err);
    const struct service *service;

    if (list == NULL)
        return false;
    if (list->n_names > peering->ps->options.max_import_count)
        return too_many(staging, err);
    if (source == NULL)
        return true;
    if (list->n_names > 0)
        qsort(list->names, list->n_names, sizeof(char *), compare_strings);
    MAP_FOREACH(&source->services, service) {
        char *owner = staging->extended ? NULL : sidecar_owner(service->name);

        if (!is_listed(list, service->name) && !is_listed(list, owner))
            import_remove_service(staging->batch, service);
        free(owner);
    }
    return true;
}

bool stage_roots(struct staging *staging, struct bytes value, struct error *err)
{
    const Stored__Peering *held = staging->peering->stored;
    const Wire__TrustBundle *bundle = unpack(staging, &wire__trust_bundle__descriptor, value, err);

    if (bundle == NULL)
        return false;
    if (bundle->n_roots == 0)
        return true;
    /* The same bundle comes with every stream, and parsing certificates is slow. */
    if (!strings_equal(bundle->roots, bundle->n_roots, held->roots, held->n_roots) &&
        !roots_check(bundle->roots, bundle->n_roots, err))
        return false;

    Stored__Peering *stored = peering_edit(staging->batch, staging->peering);
    Stored__Credential *active = stored->accepting ? stored->accepting->active : NULL;
    stored->roots = bundle->roots;
    stored->n_roots = bundle->n_roots;
    if (active != NULL && active->n_pinned_roots > 0) {
        active->pinned_roots = bundle->roots;
        active->n_pinned_roots = bundle->n_roots;
    }
    peering_put(staging->batch, stored);
    return true;
}

bool stage_addresses(struct staging *staging, struct bytes value, struct error *err)
{
    const Wire__ServerAddresses *list =
        unpack(staging, &wire__server_addresses__descriptor, value, err);

    if (list == NULL || !addresses_check(list->addresses, list->n_addresses, err))
        return false;
    if (list->n_addresses == 0)
        return true;

    Stored__Peering *stored = peering_edit(staging->batch, staging->peering);
    stored->dialing->addresses = list->addresses;
    stored->dialing->n_addresses = list->n_addresses;
    peering_put(staging->batch, stored);
    return true;
}
