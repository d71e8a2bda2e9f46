/* /v1/listeners and /v1/tunnels. */
#include "api/routes.h"
#include "config/definitions.h"
#include "tunnel/front/front.h"
#include "tunnel/tally.h"

struct listener_order {
    struct request *request;
    struct listeners *listeners;
    Stored__Listener *listener; /* To add. */
    const char *node, *listen;  /* To remove. */
};

static struct listeners *listeners_of(const struct request *request)
{
    return tunnel_front_listeners(request_api(request)->front);
}

/* NULL if it is absent or empty. */
static const char *given_param(const struct request *request, const char *name)
{
    const char *value = request_param(request, name);

    return is_empty(value) ? NULL : value;
}

static void list_listeners(struct request *request)
{
    bool every_member = false;
    struct error err;

    if (request_flag(request, "all", &every_member, &err))
        request_reply_json(request, listeners_list(listeners_of(request), every_member));
    else
        request_fail(request, &err);
}

static struct listener_order *order_new(struct request *request)
{
    struct listener_order *order = ARENA_NEW(request_arena(request), struct listener_order);

    order->request = request;
    order->listeners = listeners_of(request);
    return order;
}

static bool prepare_add(void *arg, struct batch *batch, struct error *err)
{
    const struct listener_order *order = arg;

    return listeners_stage_add(order->listeners, batch, order->listener, err);
}

static void on_added(void *arg, const struct error *err)
{
    const struct listener_order *order = arg;

    if (err != NULL) {
        request_fail(order->request, err);
        return;
    }

    const char *warning = listener_warning(order->listener, request_arena(order->request));
    json_t *added = listeners_find(order->listeners, order->listener->listen);
    if (added == NULL) /* Another member has removed it already. */
        added = listener_json(order->listener);
    json_object_set_new(added, "Warning", json_string(warning ? warning : ""));
    request_reply_json(order->request, added);
}

static void add_listener(struct request *request)
{
    static const struct write_ops ops = { prepare_add, on_added };
    struct listener_order *order = order_new(request);
    struct error err;
    struct reader reader = { .arena = request_arena(request), .err = &err };
    const json_t *body = request_json(request, &err);

    if (body != NULL && listener_definition_read(&reader, body, &order->listener))
        db_submit(request_api(request)->db, LISTENERS_SCOPE, &ops, order);
    else
        request_fail(request, &err);
}

static bool prepare_removal(void *arg, struct batch *batch, struct error *err)
{
    const struct listener_order *order = arg;

    return listeners_stage_removal(order->listeners, batch, order->node, order->listen, err);
}

static void on_removed(void *arg, const struct error *err)
{
    const struct listener_order *order = arg;

    if (err != NULL)
        request_fail(order->request, err);
    else
        request_reply_json(order->request, json_pack("{ss}", "Listen", order->listen));
}

static void remove_listener(struct request *request)
{
    static const struct write_ops ops = { prepare_removal, on_removed };
    struct listener_order *order = order_new(request);
    struct error err;

    order->node = given_param(request, "node");
    order->listen = listener_address(request_argument(request, 0), request_arena(request), &err);
    if (order->listen != NULL)
        db_submit(request_api(request)->db, LISTENERS_SCOPE, &ops, order);
    else
        request_fail(request, &err);
}

static void write_tally(struct writer *out, const struct tally *tally)
{
    json_t *last_failure_at = json_of_date(tally->last_failure_at);

    write_object(out, NULL);
    write_string(out, "Peer", tally->peer);
    write_string(out, "Service", tally->service);
    write_string(out, "Direction", tally_direction(tally));
    write_number(out, "Open", (int64_t)tally->open);
    write_number(out, "Flows", (int64_t)tally->flows);
    write_number(out, "BytesSent", (int64_t)tally->bytes_sent);
    write_number(out, "BytesReceived", (int64_t)tally->bytes_received);
    write_number(out, "Failures", (int64_t)tally_failures(tally));
    write_object(out, "FailuresByCause");
    for (enum flow_cause cause = 0; cause < FLOW_CAUSES; cause++) {
        if (tally->failures[cause] > 0)
            write_number(out, flow_cause_name(cause), (int64_t)tally->failures[cause]);
    }
    write_object_end(out);
    write_string(out, "LastCause", tally->last_failure ? flow_cause_name(tally->last_cause) : "");
    write_string(out, "LastFailure", tally->last_failure ? tally->last_failure : "");
    write_json(out, "LastFailureAt", last_failure_at);
    write_object_end(out);
    json_decref(last_failure_at);
}

/* Copies, as they were when they were asked for. */
struct tally_rows {
    struct tally *rows;
    size_t count, written;
};

static enum reply_progress write_next_tally(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct tally_rows *tallies = arg;

    if (tallies->written == 0)
        write_list(out, NULL);
    if (tallies->written < tallies->count) {
        write_tally(out, &tallies->rows[tallies->written++]);
        return REPLY_MORE;
    }
    write_list_end(out);
    return REPLY_END;
}

static struct tally_rows *copy_tallies(struct arena *arena, const struct tally **tallies)
{
    struct tally_rows *copy = ARENA_NEW(arena, struct tally_rows);

    while (tallies[copy->count] != NULL)
        copy->count++;
    copy->rows = ARENA_ARRAY(arena, struct tally, copy->count);
    for (size_t i = 0; i < copy->count; i++) {
        struct tally *row = &copy->rows[i];

        *row = *tallies[i];
        row->peer = arena_strdup(arena, row->peer);
        row->service = arena_strdup(arena, row->service);
        if (row->last_failure != NULL)
            row->last_failure = arena_strdup(arena, row->last_failure);
    }
    return copy;
}

static void list_tunnels(struct request *request)
{
    static const struct reply_steps steps = { .step = write_next_tally };
    const struct tally **tallies =
        tunnels_tallies(request_api(request)->tunnels, given_param(request, "peer"));
    struct tally_rows *copy = copy_tallies(request_arena(request), tallies);
    struct error err;

    free(tallies);
    if (request_charge(request, request_arena(request)->used, &err))
        request_reply_sliced(request, "application/json", &steps, copy);
    else
        request_fail(request, &err);
}

const struct route tunnels_routes[] = {
    { .method = "GET", .path = "/v1/listeners", .handle = list_listeners },
    { .method = "PUT", .path = "/v1/listener", .handle = add_listener },
    { .method = "DELETE", .path = "/v1/listener/*", .handle = remove_listener },
    { .method = "GET", .path = "/v1/tunnels", .handle = list_tunnels },
    { 0 },
};
