/* /v1/config, whose one entry is the exports, and /v1/exported-services */
#include "api/blocking.h"
#include "api/routes.h"
#include "catalog/write.h"
#include "config/definitions.h"
#include "peerstream/report.h"

#define KIND "exported-services"
/* `consul services export` looks for these words before it makes the first entry. */
#define NOT_FOUND "Config entry not found: "

static const struct interest exports_interest = {
    .topics = { { .kind = TOPIC_EXPORTS } },
    .topic_count = 1,
};

/* Replies, unless the path names the one kind and, if it has a name, the one entry. */
static bool names_the_exports(struct request *request)
{
    const char *kind = request_argument(request, 0), *name = request_argument(request, 1);

    if (!streq(kind, KIND))
        request_refuse(request, ERR_INVALID, "the only kind of entry is " KIND ", not \"%.80s\"",
                       kind);
    else if (name != NULL && !streq(name, "default"))
        request_refuse(request, ERR_NOT_FOUND, NOT_FOUND "the only one is \"default\", not \"%.80s\"",
                       name);
    else
        return true;
    return false;
}

static json_t *view_entry(const struct record *record)
{
    json_t *entry = exports_definition_json(record->message);

    json_object_set_new(entry, "CreateIndex", json_integer((json_int_t)record->create_index));
    json_object_set_new(entry, "ModifyIndex", json_integer((json_int_t)record->modify_index));
    return entry;
}

static void answer_entry(struct request *request, void *arg UNUSED)
{
    const struct record *record = catalog_exports_record(request_api(request)->catalog);

    if (record != NULL)
        request_reply_json(request, view_entry(record));
    else
        request_refuse(request, ERR_NOT_FOUND,
                       NOT_FOUND "nothing is exported yet; `peerstream services export` makes the entry");
}

static void answer_entries(struct request *request, void *arg UNUSED)
{
    const struct record *record = catalog_exports_record(request_api(request)->catalog);

    request_reply_json(request, record ? json_pack("[o]", view_entry(record)) : json_array());
}

static void get_entry(struct request *request)
{
    if (names_the_exports(request))
        blocking_read(request, exports_interest, answer_entry, NULL);
}

static void get_entries(struct request *request)
{
    if (names_the_exports(request))
        blocking_read(request, exports_interest, answer_entries, NULL);
}

/* In its request's arena. */
struct change {
    struct request *request;
    Stored__Exports *exports; /* NULL removes the entry. */
    bool has_cas, cas_held;
    uint64_t cas;
};

static bool prepare_change(void *arg, struct batch *batch, struct error *err)
{
    struct change *change = arg;
    const struct catalog *catalog = request_api(change->request)->catalog;
    const struct record *record = catalog_exports_record(catalog);

    change->cas_held = !change->has_cas || change->cas == (record ? record->modify_index : 0);
    return !change->cas_held || catalog_set_exports(catalog, batch, change->exports,
                                                    STORED__ORIGIN__ORIGIN_CATALOG, err);
}

static void change_done(void *arg, const struct error *err)
{
    const struct change *change = arg;

    if (err != NULL)
        request_fail(change->request, err);
    else if (change->exports == NULL && !change->has_cas)
        request_reply_json(change->request, json_object());
    else
        request_reply_json(change->request, json_boolean(change->cas_held));
}

static void submit_change(struct request *request, Stored__Exports *exports)
{
    static const struct write_ops ops = { .prepare = prepare_change, .done = change_done };
    struct change *change = ARENA_NEW(request_arena(request), struct change);
    struct error err;

    change->request = request;
    change->exports = exports;
    change->has_cas = !is_empty(request_param(request, "cas"));
    if (request_number(request, "cas", &change->cas, &err))
        db_submit(request_api(request)->db, EXPORTS_SCOPE, &ops, change);
    else
        request_fail(request, &err);
}

static void put_entry(struct request *request)
{
    struct error err;
    struct reader reader = { .arena = request_arena(request), .err = &err };
    const json_t *body = request_json(request, &err);
    Stored__Exports *exports;

    if (body != NULL && exports_definition_read(&reader, body, &exports))
        submit_change(request, exports);
    else
        request_fail(request, &err);
}

static void delete_entry(struct request *request)
{
    if (names_the_exports(request))
        submit_change(request, NULL);
}

static void answer_resolved(struct request *request, void *arg UNUSED)
{
    request_reply_json(request, peering_exported_services(request_api(request)->peerstream));
}

static void get_resolved(struct request *request)
{
    static const struct interest interest = {
        .topics = { { .kind = TOPIC_EXPORTS }, { .kind = TOPIC_SERVICES } },
        .topic_count = 2,
        .peering = EVERY_PEERING,
    };

    blocking_read(request, interest, answer_resolved, NULL);
}

const struct route exports_routes[] = {
    { .method = "PUT", .path = "/v1/config", .handle = put_entry, .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/config/*", .handle = get_entries, .own_only = true },
    { .method = "GET", .path = "/v1/config/*/*", .handle = get_entry, .own_only = true },
    { .method = "DELETE", .path = "/v1/config/*/*", .handle = delete_entry, .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/exported-services", .handle = get_resolved, .own_only = true },
    { 0 },
};
