#include "peerstream/import/importer.h"

#include <strings.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "catalog/imports.h"
#include "peerstream/calls.h"
#include "peerstream/import/entry.h"
#include "peerstream/settings.h"
#include "peerstream/surroundings.h"

#define MOST_PENDING_BYTES (4 * MIB)
#define COST_OF_A_WRITE KIB /* Counted on top of its bytes, so that tiny ones are bounded too. */
#define MOST_REJECTIONS_KEPT 256
#define MOST_EMPTY_KEPT 1024
#define HOLDINGS_PER_MESSAGE 1024

/* One Response on its way to the disk. */
struct import {
    struct importer *importer; /* NULL once the stream has gone. */
    struct import *prev, *next;
    enum resource_type type;
    bool is_change, is_delete;
    char *nonce, *name;
    struct buffer value;
    size_t cost;
    struct growth reserved;
    struct staging staging;
};

void importer_init(struct importer *importer, struct peering *peering, struct link *link)
{
    *importer = (struct importer){ .peering = peering, .link = link };
}

void importer_fini(struct importer *importer)
{
    struct import *import;

    DL_FOREACH(importer->pending, import)
        import->importer = NULL;
    buffer_fini(&importer->parts);
    map_fini(&importer->empty, free);
    map_fini(&importer->peering->rejected_imports, free);
}

bool importer_is_full(const struct importer *importer)
{
    return importer->pending_bytes >= MOST_PENDING_BYTES;
}

/* For `services explain`. A NULL error clears it. */
static void remember_rejection(struct peering *peering, const char *name, const struct error *err)
{
    free(map_remove(&peering->rejected_imports, name));
    if (err == NULL)
        return;
    if (map_count(&peering->rejected_imports) == MOST_REJECTIONS_KEPT)
        map_fini(&peering->rejected_imports, free);
    map_put(&peering->rejected_imports, name, xstrdup(err->text));
}

const char *importer_rejection(const struct peering *peering, const char *service)
{
    const char *reason;

    MAP_FOREACH(&peering->rejected_imports, reason) {
        if (strcasecmp(MAP_KEY(reason), service) == 0)
            break;
    }
    return reason;
}

static void note_emptiness(struct importer *importer, const struct import *import)
{
    const struct peering *peering = importer->peering;
    bool is_empty_export =
        !import->is_delete &&
        catalog_service(peerstream_catalog(peering->ps), peering->name, import->name) == NULL;

    free(map_remove(&importer->empty, import->name));
    if (is_empty_export && map_count(&importer->empty) == MOST_EMPTY_KEPT)
        importer->forgot_empty = true;
    else if (is_empty_export)
        map_put(&importer->empty, import->name, xstrdup(""));
}

enum absence_cause importer_verdict(const struct importer *importer, const char *service)
{
    const struct link *link = importer->link;
    const void *mark;

    MAP_FOREACH(&importer->empty, mark) {
        if (strcasecmp(MAP_KEY(mark), service) == 0)
            return ABSENCE_EMPTY;
    }
    /* A draft peer sends nothing of an empty one, nor does an older gateway that resumes. */
    bool would_know = link->extended ? link->tunnels : link->dialect != DIALECT_DRAFT;
    return would_know && !importer->forgot_empty ? ABSENCE_UNEXPORTED : ABSENCE_UNKNOWN;
}

static void answer(struct importer *importer, const char *nonce, const char *url, const char *name,
                   const struct error *err)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    Rpc__Status status = RPC__STATUS__INIT;

    request.nonce = (char *)nonce;
    request.resource_url = (char *)url;
    remember_rejection(importer->peering, name, err);
    if (err != NULL) {
        bool mismatch = err->kind == ERR_CONFLICT;
        struct grpc_status told = status_for_peer(err);

        status.code = (int32_t)(mismatch ? GRPC_FAILED_PRECONDITION : told.code);
        status.message = (char *)told.message;
        request.error = &status;
        importer->link->traffic->nacks_sent++;
        log_throttled(mismatch ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN,
                      "peering %s: rejected \"%.80s\" from the peer: %s", importer->peering->name,
                      name, err->text);
    }
    link_send(importer->link, MESSAGE_OF(REQUEST, .request = &request));
}

/* Writes that share a commit do not see each other's actions, so each reserves what it adds. */
static void reserve(struct import *import, struct growth growth)
{
    struct growth *in_flight = &import->importer->in_flight;
    struct growth wanted = { MAX(growth.instances, 0), MAX(growth.bytes, 0) };

    in_flight->instances += wanted.instances - import->reserved.instances;
    in_flight->bytes += wanted.bytes - import->reserved.bytes;
    import->reserved = wanted;
}

static bool stage(const struct import *import, struct staging *staging, struct error *err)
{
    struct bytes value = buffer_bytes(&import->value);

    switch (import->type) {
    case RESOURCE_ROOTS:
        return stage_roots(staging, value, err);
    case RESOURCE_ADDRESSES:
        return stage_addresses(staging, value, err);
    case RESOURCE_LIST:
        return stage_list(staging, value, err);
    default:
        return (import->is_change ? stage_change : stage_service)(staging, import->name, value,
                                                                  err);
    }
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct import *import = arg;
    const struct importer *importer = import->importer;
    struct staging *staging = &import->staging;

    if (importer == NULL)
        return failure(err, ERR_UNAVAILABLE, "the stream has ended");
    reserve(import, (struct growth){ 0 });
    staging->peering = importer->peering;
    staging->catalog = peerstream_catalog(importer->peering->ps);
    staging->options = peerstream_options(importer->peering->ps);
    staging->batch = batch;
    staging->extended = importer->link->extended;
    staging->tunnels = importer->link->tunnels;
    staging->in_flight = importer->in_flight;
    if (!stage(import, staging, err))
        return false;
    reserve(import, staging->growth);
    return true;
}

static void submit(struct importer *importer, struct import *import, const char *item,
                   const struct write_ops *ops)
{
    import->importer = importer;
    importer->pending_bytes += import->cost;
    DL_APPEND(importer->pending, import);
    peering_submit(importer->peering->ps, importer->peering->name, item, ops, import);
}

static void import_free(struct import *import)
{
    struct importer *importer = import->importer;

    if (importer != NULL) {
        if (importer_is_full(importer))
            importer->link->ops->wake(importer->link);
        reserve(import, (struct growth){ 0 });
        importer->pending_bytes -= import->cost;
        DL_DELETE(importer->pending, import);
    }
    staging_fini(&import->staging);
    buffer_fini(&import->value);
    free(import->nonce);
    free(import->name);
    free(import);
}

/* The peer will not send again what it no longer lists, so nothing else would clear these. */
static void forget_unlisted(struct map *notes, struct bytes value)
{
    struct arena arena = { 0 };
    struct map kept = { 0 };
    struct error err;

    if (map_count(notes) == 0)
        return;
    const Wire__ServiceList *list = pb_unpack(&arena, &wire__service_list__descriptor, value, &err);
    for (size_t i = 0; list != NULL && i < list->n_names; i++) {
        char *note = map_remove(notes, list->names[i]);

        if (note != NULL)
            map_put(&kept, list->names[i], note);
    }
    map_fini(notes, free);
    *notes = kept;
    arena_fini(&arena);
}

static void on_written(void *arg, const struct error *err)
{
    struct import *import = arg;
    struct importer *importer = import->importer;

    if (importer != NULL && err == NULL && import->type == RESOURCE_LIST) {
        forget_unlisted(&importer->peering->rejected_imports, buffer_bytes(&import->value));
        forget_unlisted(&importer->empty, buffer_bytes(&import->value));
    }
    if (importer != NULL && err == NULL && import->type == RESOURCE_SERVICE)
        note_emptiness(importer, import);
    if (importer != NULL)
        answer(importer, import->nonce, resource_url(import->type), import->name, err);
    import_free(import);
}

static void gather_part(struct importer *importer, struct bytes part)
{
    if (importer->parts.len + part.len >
        peerstream_options(importer->peering->ps)->max_import_bytes) {
        importer->parts_overflowed = true;
        buffer_fini(&importer->parts);
    }
    if (!importer->parts_overflowed)
        buffer_append(&importer->parts, part.data, part.len);
}

static bool take_change(struct importer *importer, struct import *import, struct bytes last_part,
                        struct error *err)
{
    gather_part(importer, last_part);
    import->is_change = true;
    import->value = importer->parts;
    importer->parts = (struct buffer){ 0 };
    if (!importer->parts_overflowed)
        return true;
    importer->parts_overflowed = false;
    return failure(err, ERR_LIMIT,
                   "the service is over the importer's limit of %zu bytes from one peer; export "
                   "less, or raise its --max-import-bytes",
                   peerstream_options(importer->peering->ps)->max_import_bytes);
}

static bool carries(const struct importer *importer, const Wire__Response *response,
                    const char *extension_url)
{
    return importer->link->extended && response->resource != NULL &&
           streq(response->resource->type_url, extension_url);
}

static bool take_value(struct importer *importer, const Wire__Response *response,
                       struct import *import, struct error *err)
{
    const struct link *link = importer->link;
    const Rpc__Any *resource = response->resource;
    bool is_service = import->type == RESOURCE_SERVICE;

    if (!resource_is_wanted(import->type, link->dialect, link->dialer))
        return failure(err, ERR_INVALID, "we did not subscribe to the type \"%.120s\"",
                       response->resource_url);
    /* It is staged as the service with no instances, which is the empty value. */
    if (response->operation == WIRE__OPERATION__OPERATION_DELETE && is_service &&
        (link->dialect == DIALECT_DRAFT || link->extended)) {
        import->is_delete = true;
        return true;
    }
    if (response->operation != WIRE__OPERATION__OPERATION_UPSERT)
        return failure(err, ERR_INVALID, "the operation is %d, not UPSERT", response->operation);
    if (resource == NULL)
        return failure(err, ERR_INVALID, "the Response has no resource");
    if (is_service && carries(importer, response, URL_CHANGE))
        return take_change(importer, import, pb_bytes(resource->value), err);
    if (!streq(resource->type_url, response->resource_url))
        return failure(err, ERR_INVALID, "the resource is of another type than its Response says");
    buffer_append(&import->value, resource->value.data, resource->value.len);
    return true;
}

static bool take_name(struct import *import, struct bytes id, struct error *err)
{
    bool valid = id.len > 0 && id.len <= LONGEST_NAME && text_is_valid(id);

    import->name = valid ? xstrndup((const char *)id.data, id.len) : xstrdup("");
    if (!valid && import->type == RESOURCE_SERVICE)
        return failure(err, ERR_INVALID,
                       "a service's name must be 1 to %d bytes of UTF-8 without a NUL",
                       LONGEST_NAME);
    return true;
}

static bool is_filtered_out(const struct importer *importer, const struct import *import)
{
    return import->type == RESOURCE_SERVICE && !is_empty(import->name) &&
           !settings_admit(importer->peering->stored->settings, import->name);
}

static const char *scope_item(const struct import *import)
{
    if (import->type == RESOURCE_SERVICE)
        return import->name;
    return import->type == RESOURCE_LIST ? NULL : RECORD_ITEM;
}

void importer_take(struct importer *importer, const Wire__Response *response)
{
    static const struct write_ops ops = { prepare, on_written };
    struct import *import = NEW(struct import);
    struct error err;

    import->type = resource_type_of(response->resource_url);
    bool named = take_name(import, pb_bytes(response->resource_id), &err);
    bool wanted = !is_filtered_out(importer, import);

    if (carries(importer, response, URL_CHANGE_PART)) {
        if (named && wanted && import->type == RESOURCE_SERVICE)
            gather_part(importer, pb_bytes(response->resource->value));
    } else if (!wanted) {
        answer(importer, response->nonce, response->resource_url, import->name, NULL);
    } else if (!named || !take_value(importer, response, import, &err)) {
        answer(importer, response->nonce, response->resource_url, import->name, &err);
    } else {
        import->nonce = xstrdup(response->nonce);
        import->cost = COST_OF_A_WRITE + strlen(import->nonce) + import->value.len;
        submit(importer, import, scope_item(import), &ops);
        return;
    }
    import_free(import);
}

static const struct source *imports_of(const struct importer *importer)
{
    return catalog_source(peerstream_catalog(importer->peering->ps), importer->peering->name);
}

static ProtobufCBinaryData digest_field(struct arena *arena, struct digest digest)
{
    uint8_t *data = arena_alloc(arena, DIGEST_SIZE);

    digest_write(digest, data);
    return pb_binary(bytes_of(data, DIGEST_SIZE));
}

static bool prepare_nothing(void *arg UNUSED, struct batch *batch UNUSED, struct error *err UNUSED)
{
    return true;
}

static void on_quiet(void *arg, const struct error *err)
{
    struct import *import = arg;

    if (import->importer != NULL) {
        const struct source *source = imports_of(import->importer);
        Wire__Summary summary = WIRE__SUMMARY__INIT;
        struct arena arena = { 0 };

        if (source != NULL)
            summary.digest = digest_field(&arena, source->digest);
        /* When in doubt, a digest that matches nothing leads on to the inventory. */
        if (err != NULL)
            summary.digest = digest_field(&arena, (struct digest){ UINT64_MAX, UINT64_MAX });
        link_send(import->importer->link, MESSAGE_OF(SUMMARY, .summary = &summary));
        arena_fini(&arena);
    }
    import_free(import);
}

void importer_send_summary(struct importer *importer)
{
    static const struct write_ops ops = { prepare_nothing, on_quiet };

    /* An empty write waits out whatever the last stream left on its way to the disk. */
    submit(importer, NEW(struct import), NULL, &ops);
}

/* As a shared tail, so that a long inventory does not count as a pile of unread ACKs. */
static void send_holdings(struct link *link, Wire__Inventory *inventory, bool more)
{
    const Wire__Message *message = MESSAGE_OF(INVENTORY, .inventory = inventory);

    inventory->more = more;
    struct blob *encoded = blob_new(wire__message__get_packed_size(message));
    wire__message__pack(message, encoded->data);
    link->ops->send(link, bytes_of(NULL, 0), encoded);
    blob_unref(encoded);
    inventory->n_holdings = 0;
}

void importer_send_inventory(struct importer *importer)
{
    static const struct map none;
    const struct source *source = imports_of(importer);
    Wire__Inventory inventory = WIRE__INVENTORY__INIT;
    struct arena arena = { 0 };
    const struct service *service;
    const struct spelling *spelling;

    if (importer->inventory_sent)
        return;
    importer->inventory_sent = true;
    inventory.holdings = ARENA_ARRAY(&arena, Wire__Holding *, HOLDINGS_PER_MESSAGE);
    MAP_FOREACH(source ? &source->services : &none, service) {
        LL_FOREACH(service_spellings(service), spelling) {
            Wire__Holding *holding = ARENA_NEW(&arena, Wire__Holding);

            wire__holding__init(holding);
            holding->service = (char *)spelling->name;
            holding->digest = digest_field(&arena, spelling->digest);
            inventory.holdings[inventory.n_holdings++] = holding;
            if (inventory.n_holdings == HOLDINGS_PER_MESSAGE)
                send_holdings(importer->link, &inventory, true);
        }
    }
    send_holdings(importer->link, &inventory, false);
    arena_fini(&arena);
}
