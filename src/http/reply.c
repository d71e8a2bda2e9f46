/* Answering a request in one piece. sliced.c does it in many. */
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "http/connection.h"
#include "http/indent.h"

#define LONG_JSON 128      /* Items at its top. */
#define JSON_ITEM_SIZE KIB /* About what one of those takes as a tree. */

void request_add_header(struct request *request, const char *name, const char *value)
{
    if (request->socket != NULL && !socket_has_header(request->socket, name))
        socket_add_header(request->socket, name, value);
}

bool reply_is_indented(const struct request *request, const char *content_type)
{
    return streq(content_type, JSON_TYPE) && request_param(request, "pretty") != NULL;
}

void reply_begin(struct request *request, int status, const char *content_type)
{
    log_debug("http: %.20s %.200s: %d", request->head.method, request->head.target.path, status);
    request->server->figures.replies[MIN(status, STATUS_UNAVAILABLE) / 100]++;
    if (request->context != NULL)
        request->handler->add_headers(request->context, status);
    if (content_type != NULL)
        request_add_header(request, "Content-Type", content_type);
    request_add_header(request, "X-Content-Type-Options", "nosniff");
}

static struct blob *blob_of(struct bytes contents)
{
    struct buffer copy = { 0 };

    buffer_append(&copy, contents.data, contents.len);
    return blob_of_buffer(&copy);
}

static struct blob *refusal_text(struct request *request, const struct http_refusal *refusal)
{
    return blob_of(bytes_of_string(arena_printf(&request->arena, "%s\n", refusal->err.text)));
}

void reply_whole(struct request *request, int status, const char *content_type, struct blob *body)
{
    struct http_refusal refusal;

    request->is_handlers = false;
    if (request->connection == NULL) {
        blob_unref(body);
        request_free(request);
        return;
    }
    if (!connection_admits(request->connection, body, &refusal)) {
        blob_unref(body);
        body = refusal_text(request, &refusal);
        status = (int)refusal.status;
        content_type = TEXT_TYPE;
    }
    reply_begin(request, status, content_type);
    connection_sending(request->connection, body);
    socket_reply(request->socket, status, body);
    blob_unref(body);
}

static void reply_short_json(struct request *request, const json_t *value)
{
    struct writer out = { 0 };

    write_json(&out, NULL, value);

    struct blob *body = blob_of_buffer(&out.text);
    if (reply_is_indented(request, JSON_TYPE))
        body = indent_json(&(struct indentation){ 0 }, body);
    reply_whole(request, STATUS_OK, JSON_TYPE, body);
}

/* A list or an object that is being written. */
struct long_json {
    json_t *value;
    size_t written;
    void *member; /* The next, of an object. */
};

/* An item that nobody else has is freed once it is written, since that takes time too. */
static enum reply_progress write_item(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct long_json *json = arg;
    bool is_list = json_is_array(json->value), is_ours = json->value->refcount == 1;

    if (json->written == 0)
        (is_list ? write_list : write_object)(out, NULL);
    if (is_list) {
        write_json(out, NULL, json_array_get(json->value, json->written));
        if (is_ours)
            json_array_set_new(json->value, json->written, json_null());
    } else {
        write_json(out, json_object_iter_key(json->member), json_object_iter_value(json->member));
        if (is_ours)
            json_object_iter_set_new(json->value, json->member, json_null());
        json->member = json_object_iter_next(json->value, json->member);
    }
    if (++json->written < json_array_size(json->value) + json_object_size(json->value))
        return REPLY_MORE;
    (is_list ? write_list_end : write_object_end)(out);
    return REPLY_END;
}

static void free_long_json(void *arg)
{
    const struct long_json *json = arg;

    json_decref(json->value);
}

void request_reply_json(struct request *request, json_t *value)
{
    static const struct reply_steps steps = { .step = write_item, .free = free_long_json };
    size_t items = json_array_size(value) + json_object_size(value);
    struct error err;

    if (items <= LONG_JSON) {
        reply_short_json(request, value);
    } else if (request_charge(request, items * JSON_ITEM_SIZE, &err)) {
        struct long_json *json = ARENA_NEW(&request->arena, struct long_json);

        *json = (struct long_json){ json_incref(value), .member = json_object_iter(value) };
        request_reply_sliced(request, JSON_TYPE, &steps, json);
    } else {
        request_fail(request, &err);
    }
    json_decref(value);
}

void request_reply(struct request *request, int status, const char *content_type, struct bytes body)
{
    reply_whole(request, status, content_type, blob_of(body));
}

void request_reply_refusal(struct request *request, const struct http_refusal *refusal)
{
    reply_whole(request, (int)refusal->status, TEXT_TYPE, refusal_text(request, refusal));
}

enum http_status http_status_of(enum error_kind kind)
{
    switch (kind) {
    case ERR_INVALID:
    case ERR_LIMIT:
        return STATUS_BAD_REQUEST;
    case ERR_NOT_FOUND:
        return STATUS_NOT_FOUND;
    case ERR_CONFLICT:
        return STATUS_CONFLICT;
    case ERR_DENIED:
        return STATUS_FORBIDDEN;
    case ERR_UNAVAILABLE:
        return STATUS_UNAVAILABLE;
    default:
        return STATUS_INTERNAL;
    }
}

void request_fail(struct request *request, const struct error *err)
{
    request_reply_refusal(request, &(struct http_refusal){ http_status_of(err->kind), *err });
}

void request_refuse(struct request *request, enum error_kind kind, const char *format, ...)
{
    struct error err;
    char text[sizeof(err.text)];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    error_set(&err, kind, "%s", text);
    request_fail(request, &err);
}

void request_on_answer(void *arg, json_t *answer, const struct error *err)
{
    if (answer != NULL)
        request_reply_json(arg, json_incref(answer));
    else
        request_fail(arg, err);
}

void request_on_done(void *arg, const struct error *err)
{
    if (err == NULL)
        reply_whole(arg, STATUS_OK, NULL, NULL);
    else
        request_fail(arg, err);
}
