/* Reading a request. reply.c answers it. */
#include <event2/buffer.h>
#include <event2/http.h>
#include <strings.h>

#include "api/blocking.h"
#include "api/filter/filter.h"
#include "base/text.h"
#include "http/connection.h"

#define MOST_JSON_PARTS 500000
#define JSON_PART_SIZE 100 /* About what one takes in memory, as JSON and then as a message. */

static const char *method_name(enum evhttp_cmd_type method)
{
    switch (method) {
    case EVHTTP_REQ_GET:
    case EVHTTP_REQ_HEAD:
        return "GET";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_PUT:
        return "PUT";
    case EVHTTP_REQ_DELETE:
        return "DELETE";
    case EVHTTP_REQ_PATCH:
        return "PATCH";
    default:
        return "OPTIONS";
    }
}

struct request *request_new(struct http_server *server, struct connection *connection,
                            struct evhttp_request *ev)
{
    struct request *request = NEW(struct request);

    request->api = server->api;
    request->server = server;
    request->connection = connection;
    request->ev = ev;
    request->method = method_name(evhttp_request_get_command(ev));
    request->body = allocated(evbuffer_new());
    evbuffer_add_buffer(request->body, evhttp_request_get_input_buffer(ev));
    return request;
}

void request_orphan(struct request *request)
{
    /* When a connection fails, libevent leaves an unanswered request to us. */
    if (evhttp_request_get_connection(request->ev) == NULL)
        evhttp_request_free(request->ev);
    request->server = NULL;
    request->connection = NULL;
    request->ev = NULL;
    if (request->parked != NULL)
        parked_abandon(request->parked);
}

const struct api *request_api(const struct request *request)
{
    return &request->api;
}

struct arena *request_arena(struct request *request)
{
    return &request->arena;
}

const char *request_argument(const struct request *request, size_t nth)
{
    return request->arguments[nth];
}

const char *request_header(const struct request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request->ev), name);
}

const char *request_param(const struct request *request, const char *name)
{
    return request_nth_param(request, name, 0);
}

const char *request_nth_param(const struct request *request, const char *name, size_t nth)
{
    return target_param(&request->target, name, nth);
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

struct bytes request_body(struct request *request)
{
    return bytes_of(evbuffer_pullup(request->body, -1), evbuffer_get_length(request->body));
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
static bool make_room_for_json(const struct request *request, struct bytes body, struct error *err)
{
    size_t parts = count_json_parts(body);
    struct refusal refusal;

    if (parts > MOST_JSON_PARTS)
        return failure(
            err, ERR_LIMIT,
            "the JSON is over the limit of %d objects, lists and items; send less at a time",
            MOST_JSON_PARTS);
    if (request->connection != NULL &&
        !connection_charge(request->connection, parts * JSON_PART_SIZE, &refusal))
        return failure(err, ERR_UNAVAILABLE, "%s", refusal.err.text);
    return true;
}

bool request_charge(struct request *request, size_t len, struct error *err)
{
    struct refusal refusal;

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

bool request_admits(const struct request *request, const json_t *value)
{
    return request->filter == NULL || filter_matches(request->filter, value);
}
