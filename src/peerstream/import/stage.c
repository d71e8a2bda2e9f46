#include "peerstream/import/stage.h"

#include "base/text.h"
#include "peerstream/import/entry.h"
#include "peerstream/settings.h"
#include "peerstream/token.h"

#define INSTANCES_PER_ROUND 64

struct staging_progress {
    struct arena arena;
    void *message;
    size_t entries_done, removals_done;
    struct map_walk unnamed; /* Over what is held, once the rest is done. */
    bool is_replacing;
    struct map named;     /* The keys that the message has dealt with. */
    struct digest digest; /* Of the service, once the actions so far are applied. */
};

/* One round of bringing a service up to date. */
struct update {
    struct staging *staging;
    struct staging_progress *progress;
    const char *name;
    const struct spelling *held; /* NULL if we have none of it. */
    const Wire__ServiceChange *change;
    bool is_whole;
};

void staging_fini(struct staging *staging)
{
    struct staging_progress *progress = staging->progress;

    if (progress == NULL)
        return;
    map_walk_stop(&progress->unnamed);
    map_fini(&progress->named, NULL);
    arena_fini(&progress->arena);
    free(progress);
    staging->progress = NULL;
}

/* Unpacks the value in the first round. NULL on failure. */
static void *resume(struct staging *staging, const ProtobufCMessageDescriptor *type,
                    struct bytes value, struct error *err)
{
    if (batch_round(staging->batch) > 0)
        return staging->progress->message;
    staging_fini(staging);
    staging->growth = (struct growth){ 0 };
    staging->progress = NEW(struct staging_progress);

    void *message = pb_unpack(&staging->progress->arena, type, value, err);
    staging->progress->message = message;
    if (message == NULL)
        staging_fini(staging);
    return message;
}

static const struct record *held_instance(const struct update *update, const char *key)
{
    return update->held ? map_get(&update->held->records, key) : NULL;
}

static void discount(struct update *update, const struct record *held)
{
    update->progress->digest = digest_subtract(update->progress->digest, import_digest(held));
    update->staging->growth.instances--;
    update->staging->growth.bytes -= (int64_t)import_size(held);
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
    update->progress->digest = digest_add(update->progress->digest, digest);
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

        entry->tunnel = entry->tunnel && update->staging->tunnels;
        if (map_put(&update->progress->named, key, update->progress) == NULL)
            put_entry(update, key, entry, entry_digest(update, entry, received));
        free(key);
    }
    arena_fini(&arena);
    return entry != NULL;
}

static void remove_unless_named(struct update *update, const char *key)
{
    const struct record *held = held_instance(update, key);

    if (held == NULL || map_put(&update->progress->named, key, update->progress) != NULL)
        return;
    discount(update, held);
    batch_remove(update->staging->batch, xstrdup(held->key));
}

static bool too_many(const struct staging *staging, struct error *err)
{
    return failure(err, ERR_LIMIT,
                   "over the importer's limit of %zu instances or services from one peer; export "
                   "less, or raise its --max-import-count",
                   staging->options->max_import_count);
}

/* What does not grow is always taken, so that a peer that is over a limit can get under it. While
 * all of `going` may yet be removed, that much is allowed for. */
static bool check_limits(const struct staging *staging, const struct spelling *going,
                         struct error *err)
{
    const struct source *source = catalog_source(staging->catalog, staging->peering->name);
    struct growth growth = staging->growth, total = staging->in_flight;

    if (going != NULL) {
        growth.instances -= (int64_t)going->count;
        growth.bytes -= (int64_t)going->stored_bytes;
    }
    total.instances += growth.instances + (source ? (int64_t)source->instance_count : 0);
    total.bytes += growth.bytes + (source ? (int64_t)source->stored_bytes : 0);
    if (growth.instances > 0 && (size_t)total.instances > staging->options->max_import_count)
        return too_many(staging, err);
    if (growth.bytes > 0 && (size_t)total.bytes > staging->options->max_import_bytes)
        return failure(err, ERR_LIMIT,
                       "over the importer's limit of %zu bytes from one peer; export less, or "
                       "raise its --max-import-bytes",
                       staging->options->max_import_bytes);
    return true;
}

/* Takes the next entry or removal. Those that go come last, so that a reader who sees the write go
 * by never finds the service empty. */
static bool stage_next(struct update *update, struct error *err)
{
    struct staging_progress *progress = update->progress;
    const Wire__ServiceChange *change = update->change;

    if (progress->entries_done < change->n_entries) {
        /* Backwards, so that of two entries for one instance the last wins. */
        size_t place = change->n_entries - ++progress->entries_done;

        return stage_entry(update, pb_bytes(change->entries[place]), err) &&
               check_limits(update->staging, update->held, err);
    }
    if (progress->removals_done < change->n_removals) {
        const Wire__InstanceName *name = change->removals[progress->removals_done++];
        char *key = instance_key(name->node, name->id);

        remove_unless_named(update, key);
        free(key);
        return true;
    }
    if (change->replace && update->held != NULL && !progress->is_replacing)
        map_walk_start(&progress->unnamed, &update->held->records);
    progress->is_replacing = true;
    update->is_whole = map_walk_next(&progress->unnamed) == NULL;
    if (!update->is_whole)
        remove_unless_named(update, progress->unnamed.cursor.key);
    return true;
}

static bool check_start(const struct update *update, const struct service *service,
                        struct error *err)
{
    size_t count = update->change->n_entries;

    if (count > update->staging->options->max_import_count)
        return too_many(update->staging, err);
    return count == 0 || spelling_check(service, update->name, err);
}

static bool check_end(const struct update *update, struct error *err)
{
    const Wire__ServiceChange *change = update->change;

    if (!change->replace &&
        !digest_equal(update->progress->digest, digest_read(pb_bytes(change->digest))))
        return failure(err, ERR_CONFLICT, "this change was made for another version of %s",
                       update->name);
    return check_limits(update->staging, NULL, err);
}

static bool stage_update(struct staging *staging, const char *name,
                         const Wire__ServiceChange *change, struct error *err)
{
    const struct peering *peering = staging->peering;
    const struct service *service = catalog_service(staging->catalog, peering->name, name);
    struct update update = {
        .staging = staging,
        .progress = staging->progress,
        .name = name,
        .held = service_spelling(service, name),
        .change = change,
    };
    bool is_first = batch_round(staging->batch) == 0;
    bool ok = !is_first || check_start(&update, service, err);

    if (is_first && update.held != NULL)
        update.progress->digest = update.held->digest;
    for (int count = 0; ok && !update.is_whole && count < INSTANCES_PER_ROUND; count++)
        ok = stage_next(&update, err);
    if (ok && !update.is_whole) {
        batch_continue(staging->batch);
        return true;
    }
    ok = ok && check_end(&update, err);
    staging_fini(staging);
    return ok;
}

bool stage_service(struct staging *staging, const char *name, struct bytes value, struct error *err)
{
    const Wire__ExportedService *service =
        resume(staging, &wire__exported_service__descriptor, value, err);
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
        resume(staging, &wire__service_change__descriptor, value, err);

    return change != NULL && stage_update(staging, name, change, err);
}

static bool is_listed(const Wire__ServiceList *sorted, const char *name)
{
    return name != NULL && sorted->n_names > 0 &&
           bsearch(&name, sorted->names, sorted->n_names, sizeof(char *), compare_strings) != NULL;
}

struct listed {
    struct arena arena;
    Wire__ServiceList *list;
    bool covers_sidecars;
};

static bool list_keeps(void *arg, const char *service)
{
    const struct listed *listed = arg;
    char *owner = listed->covers_sidecars ? sidecar_owner(service) : NULL;
    bool keeps = is_listed(listed->list, service) || is_listed(listed->list, owner);

    free(owner);
    return keeps;
}

static void listed_free(void *listed)
{
    arena_fini(&((struct listed *)listed)->arena);
    free(listed);
}

bool stage_list(struct staging *staging, struct bytes value, struct error *err)
{
    const struct peering *peering = staging->peering;
    struct listed *listed = NEW(struct listed);
    Wire__ServiceList *list =
        pb_unpack(&listed->arena, &wire__service_list__descriptor, value, err);

    if (list == NULL ||
        (list->n_names > staging->options->max_import_count && !too_many(staging, err))) {
        listed_free(listed);
        return false;
    }
    if (list->n_names > 0)
        qsort(list->names, list->n_names, sizeof(char *), compare_strings);
    listed->list = list;
    listed->covers_sidecars = !staging->extended;
    import_sweep(staging->batch, catalog_source(staging->catalog, peering->name), list_keeps,
                 listed_free, listed);
    return true;
}

static void *unpack(const struct staging *staging, const ProtobufCMessageDescriptor *type,
                    struct bytes value, struct error *err)
{
    return pb_unpack(batch_arena(staging->batch), type, value, err);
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
