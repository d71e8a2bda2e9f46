/* Reading a request. reply.c answers it. */
#include <strings.h>

#include "base/slices.h"
#include "base/text.h"
#include "http/connection.h"
#include "http/sliced.h"

#define MOST_JSON_PARTS 500000
#define JSON_PART_SIZE 100 /* About what one takes in memory, as JSON and then as a message. */

void request_free(struct request *request)
{
    sliced_reply_stop(request->sliced);
    if (request->context != NULL)
        request->handler->ended(request->context);
    sliced_work_free(request->gathering);
    json_decref(request->json);
    free(request->body);
    arena_fini(&request->arena);
    free(request);
}

void request_orphan(struct request *request)
{
    request->server = NULL;
    request->connection = NULL;
    request->socket = NULL;
    if (!request->is_handlers)
        request_free(request);
    else if (request->context != NULL)
        request->handler->client_lost(request->context);
}

struct arena *request_arena(struct request *request)
{
    return &request->arena;
}

void request_set_context(struct request *request, void *context)
{
    request->context = context;
}

void *request_context(const struct request *request)
{
    return request->context;
}

const char *request_client(const struct request *request)
{
    return request->client;
}

const char *request_method(const struct request *request)
{
    return streq(request->head.method, "HEAD") ? "GET" : request->head.method;
}

const struct url_target *request_target(const struct request *request)
{
    return &request->head.target;
}

const char *request_header(const struct request *request, const char *name)
{
    return head_field(&request->head, name);
}

const char *request_param(const struct request *request, const char *name)
{
    return request_nth_param(request, name, 0);
}

const char *request_nth_param(const struct request *request, const char *name, size_t nth)
{
    return target_param(&request->head.target, name, nth);
}

bool request_flag(const struct request *request, const char *name, bool *value, struct error *err)
{
    const char *text = request_param(request, name);

    if (text == NULL)
        return true;
    if (is_empty(text) || streq(text, "1") || strcasecmp(text, "true") == 0)
        *value = true;
    else if (streq(text, "0") || strcasecmp(text, "false") == 0)
        *value = false;
    else
        return failure(err, ERR_INVALID, "?%s must be true or false, not \"%.40s\"", name, text);
    return true;
}

bool request_number(const struct request *request, const char *name, uint64_t *value,
                    struct error *err)
{
    const char *text = request_param(request, name);

    if (!is_empty(text) && !text_to_uint(text, UINT64_MAX, value))
        return failure(err, ERR_INVALID, "?%s must be a whole number, not \"%.40s\"", name, text);
    return true;
}

struct bytes request_body(const struct request *request)
{
    return bytes_of(request->body, request->body_len);
}

static size_t count_json_parts(struct bytes body)
{
    size_t parts = 0;
    bool quoted = false;

    for (size_t i = 0; i < body.len; i++) {
        uint8_t c = body.data[i];

        if (c == '\\')
            i++;
        else if (c == '"')
            quoted = !quoted;
        else if (!quoted && (c == '{' || c == '[' || c == ','))
            parts++;
    }
    return parts;
}

/* jansson makes 300 MiB of 4 MiB of "{},". A body of real definitions has far fewer parts. */
static bool make_room_for_json(struct request *request, struct bytes body, struct error *err)
{
    size_t parts = count_json_parts(body);

    if (parts > MOST_JSON_PARTS)
        return failure(
            err, ERR_LIMIT,
            "the JSON is over the limit of %d objects, lists and items; send less at a time",
            MOST_JSON_PARTS);
    return request_charge(request, parts * JSON_PART_SIZE, err);
}

bool request_charge(struct request *request, size_t len, struct error *err)
{
    struct http_refusal refusal;

    return request->connection == NULL || connection_charge(request->connection, len, &refusal) ||
           failure(err, ERR_UNAVAILABLE, "%s", refusal.err.text);
}

json_t *request_json(struct request *request, struct error *err)
{
    struct bytes body = request_body(request);

    if (request->json == NULL && body.len > 0) {
        request->json = make_room_for_json(request, body, err) ? json_parse(body, err) : NULL;
        if (request->json == NULL)
            return NULL;
    }
    if (!json_is_object(request->json)) {
        error_set(err, ERR_INVALID, "the request's body must be a JSON object");
        return NULL;
    }
    return request->json;
}

bool request_has_client(const struct request *request)
{
    return request->connection != NULL;
}

void request_watch_client(struct request *request, void (*hurry)(void *arg), void *arg)
{
    connection_watch(request->connection, hurry, arg);
}

void request_unwatch_client(struct request *request)
{
    if (request->connection != NULL)
        connection_unwatch(request->connection);
}

void request_cut(struct request *request)
{
    if (request->connection != NULL)
        connection_cut(request->connection);
}
