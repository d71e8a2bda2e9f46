/* A node's services and checks, by ID. */
#include "api/agent_reads.h"

#include <utlist.h>

#include "api/views.h"
#include "checks/agent.h"
#include "cluster/cluster.h"

const struct node *agent_request_node(const struct request *request)
{
    const struct api *api = request_api(request);

    return catalog_node(api->catalog, NULL, agent_node(api->agent).name);
}

json_t *agent_view_service(const struct request *request, const struct instance *instance)
{
    json_t *service = view_service(instance);

    json_object_set_new(service, "Datacenter",
                        json_string(cluster_datacenter(request_api(request)->cluster)));
    return service;
}

/* The catalog may not have a TTL check's latest note yet. */
json_t *agent_view_check(const struct check *check, const struct instance *instance,
                         size_t *tags_spent)
{
    const Stored__Report *report = check_stored(check)->report;
    json_t *shown = view_check(check, instance, tags_spent);

    if (report != NULL && report->shown_at_ms != 0)
        json_object_set_new(shown, "Output", json_string(report->note));
    return shown;
}

void agent_read_service(struct request *request)
{
    struct error err;
    const struct instance *instance =
        agent_find_service(request_api(request)->agent, request_argument(request, 0), &err);

    if (instance != NULL)
        request_reply_json(request, agent_view_service(request, instance));
    else
        request_fail(request, &err);
}

/* Those that the node had when it was asked. Each is shown as it is when its turn comes. */
struct agent_listing {
    struct request *request;
    const struct record **records; /* Held. */
    size_t count, next, written;
    const struct record *last_check; /* Among `records`. */
    size_t tags_spent;               /* By the checks of that one's instance, which are adjacent. */
    /* A new reference, or NULL if it has gone. */
    json_t *(*view)(struct agent_listing *listing, const struct record *record, const char **id);
};

static json_t *service_now(struct agent_listing *listing, const struct record *record,
                           const char **id)
{
    const struct request *request = listing->request;
    const Stored__Instance *stored = record_message(record);
    const struct instance *instance =
        catalog_instance(request_api(request)->catalog, stored->node, stored->service->id);

    *id = stored->service->id;
    return instance != NULL ? agent_view_service(request, instance) : NULL;
}

static const Wire__Check *check_in(const struct record *record)
{
    return ((const Stored__Check *)record_message(record))->check;
}

static json_t *check_now(struct agent_listing *listing, const struct record *record,
                         const char **id)
{
    const struct catalog *catalog = request_api(listing->request)->catalog;
    const Wire__Check *was = check_in(record);
    const struct check *check = catalog_check(catalog, was->node, was->id);

    if (listing->last_check != NULL &&
        !streq(check_in(listing->last_check)->service_id, was->service_id))
        listing->tags_spent = 0;
    listing->last_check = record;
    *id = was->id;
    if (check == NULL)
        return NULL;
    return agent_view_check(
        check, catalog_instance(catalog, was->node, check_stored(check)->check->service_id),
        &listing->tags_spent);
}

/* The writer takes only keys that need no escaping. */
static void write_member(struct buffer *text, char before, const char *id, json_t *value)
{
    json_t *object = json_pack("{sO}", id, value);
    char *dumped = allocated(json_dumps(object, JSON_COMPACT));

    dumped[0] = before;
    buffer_append(text, dumped, strlen(dumped) - strlen("}"));
    free(dumped);
    json_decref(object);
}

static enum reply_progress write_next(void *arg, struct writer *out, struct error *err)
{
    struct agent_listing *listing = arg;
    const char *id;

    if (listing->next == listing->count) {
        buffer_printf(&out->text, "%s}", listing->written == 0 ? "{" : "");
        return REPLY_END;
    }
    json_t *value = listing->view(listing, listing->records[listing->next++], &id);
    if (value != NULL && request_admits(listing->request, value))
        write_member(&out->text, listing->written++ == 0 ? '{' : ',', id, value);
    json_decref(value);
    return request_check_filter(listing->request, err) ? REPLY_MORE : REPLY_FAILED;
}

static void release_records(void *arg)
{
    const struct agent_listing *listing = arg;

    for (size_t i = 0; i < listing->count; i++)
        record_release(listing->records[i]);
}

static void add_record(struct agent_listing *listing, const struct record *record)
{
    listing->records = arena_grow(request_arena(listing->request), listing->records, listing->count,
                                  sizeof(void *));
    listing->records[listing->count++] = record_hold(record);
}

static void add_checks(struct agent_listing *listing, const struct check *checks)
{
    const struct check *check;

    DL_FOREACH(checks, check)
        add_record(listing, check->record);
}

static void reply_with(const struct agent_listing *listing)
{
    static const struct reply_steps steps = { write_next, release_records };
    struct request *request = listing->request;

    request_reply_sliced(request, "application/json", &steps,
                         arena_copy(request_arena(request), listing, sizeof(*listing)));
}

void agent_read_services(struct request *request)
{
    const struct node *node = agent_request_node(request);
    struct agent_listing listing = { .request = request, .view = service_now };
    const struct instance *instance;

    DL_FOREACH(node != NULL ? node->instances : NULL, instance)
        add_record(&listing, instance->record);
    reply_with(&listing);
}

void agent_read_checks(struct request *request)
{
    const struct node *node = agent_request_node(request);
    struct agent_listing listing = { .request = request, .view = check_now };
    const struct instance *instance;

    add_checks(&listing, node != NULL ? node->checks : NULL);
    DL_FOREACH(node != NULL ? node->instances : NULL, instance)
        add_checks(&listing, instance->checks);
    reply_with(&listing);
}
