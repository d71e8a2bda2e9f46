/* /v1/config, whose one entry is the exports, and /v1/exported-services */
#include "api/blocking.h"
#include "api/routes.h"
#include "base/text.h"
#include "catalog/grants.h"
#include "catalog/write.h"
#include "config/definitions.h"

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
        request_refuse(request, ERR_NOT_FOUND,
                       NOT_FOUND "the only one is \"default\", not \"%.80s\"", name);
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

/* `services export` of version 0.1 adds its peers to the first export of that name, and passes on
 * the fields that it does not know. So it is shown an empty one ahead of each with a tunnel. */
static json_t *guarded_for_old_commands(const struct request *request, json_t *entry)
{
    if (request_header(request, "User-Agent") != NULL ||
        request_param(request, "consistent") == NULL)
        return entry;

    json_t *guarded = json_array(), *export;
    struct map seen = { 0 };
    size_t index;
    json_array_foreach(json_object_get(entry, "Services"), index, export) {
        const char *from_peer = json_string_value(json_object_get(export, "FromPeer"));
        const char *name = json_string_value(json_object_get(export, "Name"));
        char *key = DB_KEY(from_peer ? from_peer : "", name);

        if (map_put(&seen, key, export) == NULL && json_object_get(export, "Tunnel") != NULL)
            json_array_append_new(guarded, json_pack("{ss ss* s[]}", "Name", name, "FromPeer",
                                                     from_peer, "Consumers"));
        json_array_append(guarded, export);
        free(key);
    }
    map_fini(&seen, NULL);
    json_object_set_new(entry, "Services", guarded);
    return entry;
}

static void answer_entry(struct request *request, void *arg UNUSED)
{
    const struct record *record = catalog_exports_record(request_api(request)->catalog);

    if (record != NULL)
        request_reply_json(request, guarded_for_old_commands(request, view_entry(record)));
    else
        request_refuse(request, ERR_NOT_FOUND,
                       NOT_FOUND
                       "nothing is exported yet; `peerstream services export` makes the entry");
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
struct entry_change {
    struct request *request;
    Stored__Exports *exports; /* NULL removes the entry. */
    bool has_cas, cas_held;
    uint64_t cas;
};

static bool has_our_fields(const Stored__Exports *exports)
{
    for (size_t i = 0; i < exports->n_exports; i++) {
        if (exports->exports[i]->tunnel || !is_empty(exports->exports[i]->from_peer))
            return true;
    }
    return false;
}

/* Consul's Go client writes back only the fields that it knows. Without FromPeer, a relayed export
 * would give away our own service of that name. */
static bool would_drop_our_fields(const struct entry_change *change, const Stored__Exports *present)
{
    const char *agent = request_header(change->request, "User-Agent");

    return change->has_cas && change->exports != NULL && agent != NULL &&
           text_has_prefix(agent, "Go-http-client") && has_our_fields(present) &&
           !has_our_fields(change->exports);
}

static bool prepare_change(void *arg, struct batch *batch, struct error *err)
{
    struct entry_change *change = arg;
    const struct catalog *catalog = request_api(change->request)->catalog;
    const struct record *record = catalog_exports_record(catalog);

    change->cas_held = !change->has_cas || change->cas == (record ? record->modify_index : 0);
    if (change->cas_held && would_drop_our_fields(change, catalog_exports(catalog)))
        return failure(err, ERR_CONFLICT,
                       "this would drop every FromPeer and Tunnel, as Consul's commands do; use "
                       "`peerstream services export`, or leave out `cas` if you mean it");
    return !change->cas_held || catalog_set_exports(catalog, batch, change->exports,
                                                    STORED__ORIGIN__ORIGIN_CATALOG, err);
}

static void change_done(void *arg, const struct error *err)
{
    const struct entry_change *change = arg;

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
    struct entry_change *change = ARENA_NEW(request_arena(request), struct entry_change);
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

/* The names are those of when the reply began. Each row is as things stand when it is written. */
struct resolution {
    const struct catalog *catalog;
    struct buffer names; /* Each ends with a NUL. */
    size_t done;
};

static void write_recipients(struct writer *out, const struct catalog *catalog, const char *name)
{
    const char **peers = catalog_recipients(catalog, name);
    struct permit permit;

    if (peers[0] != NULL && catalog_permit(catalog, peers[0], name, &permit)) {
        write_object(out, NULL);
        write_string(out, "Service", permit.name);
        write_object(out, "Consumers");
        write_list(out, "Peers");
        for (size_t i = 0; peers[i] != NULL; i++)
            write_string(out, NULL, peers[i]);
        write_list_end(out);
        write_object_end(out);
        write_object_end(out);
    }
    free(peers);
}

static enum reply_progress resolve_one(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct resolution *resolution = arg;

    if (resolution->done == 0)
        write_list(out, NULL);
    if (resolution->done == resolution->names.len) {
        write_list_end(out);
        return REPLY_END;
    }
    const char *name = (const char *)resolution->names.data + resolution->done;
    resolution->done += strlen(name) + 1;
    write_recipients(out, resolution->catalog, name);
    return REPLY_MORE;
}

static void resolution_fini(void *resolution)
{
    buffer_fini(&((struct resolution *)resolution)->names);
}

static void answer_resolved(struct request *request, void *arg UNUSED)
{
    static const struct reply_steps steps = { .step = resolve_one, .free = resolution_fini };
    struct resolution *resolution = ARENA_NEW(request_arena(request), struct resolution);
    const char **names = catalog_candidates(resolution->catalog = request_api(request)->catalog);

    for (size_t i = 0; names[i] != NULL; i++)
        buffer_append(&resolution->names, names[i], strlen(names[i]) + 1);
    free(names);
    request_reply_sliced(request, "application/json", &steps, resolution);
}

static void get_resolved(struct request *request)
{
    static const struct interest interest = {
        .topics = { { .kind = TOPIC_GRANTS } },
        .topic_count = 1,
        .peering = EVERY_PEERING,
    };

    blocking_read(request, interest, answer_resolved, NULL);
}

struct parts_listing {
    struct map_walk walk;
    bool has_begun;
};

static enum reply_progress write_part(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct parts_listing *listing = arg;
    const struct record *record = map_walk_next(&listing->walk);

    if (!listing->has_begun)
        write_list(out, NULL);
    listing->has_begun = true;
    if (record == NULL) {
        write_list_end(out);
        return REPLY_END;
    }
    const Stored__Exports *part = record->message;
    json_t *entry = exports_definition_json(part);
    write_object(out, NULL);
    write_string(out, "Owner", part->owner);
    write_json(out, "Exports", entry);
    write_object_end(out);
    json_decref(entry);
    return REPLY_MORE;
}

static void parts_listing_fini(void *listing)
{
    map_walk_stop(&((struct parts_listing *)listing)->walk);
}

static void get_parts(struct request *request)
{
    static const struct reply_steps steps = { .step = write_part, .free = parts_listing_fini };
    struct parts_listing *listing = ARENA_NEW(request_arena(request), struct parts_listing);

    map_walk_start(&listing->walk, catalog_exports_parts(request_api(request)->catalog));
    request_reply_sliced(request, "application/json", &steps, listing);
}

const struct route exports_routes[] = {
    { .method = "PUT", .path = "/v1/config", .handle = put_entry, .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/config/*", .handle = get_entries, .own_only = true },
    { .method = "GET", .path = "/v1/config/*/*", .handle = get_entry, .own_only = true },
    { .method = "DELETE",
      .path = "/v1/config/*/*",
      .handle = delete_entry,
      .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/exported-services", .handle = get_resolved, .own_only = true },
    { .method = "GET",
      .path = "/v1/exported-services/parts",
      .handle = get_parts,
      .own_only = true },
    { 0 },
};
