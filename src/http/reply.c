/* Answering a request, which frees it. */
#include <event2/buffer.h>
#include <event2/http.h>
#include <inttypes.h>
#include <stdarg.h>

#include "base/log.h"
#include "base/slices.h"
#include "cluster/cluster.h"
#include "http/budget.h"
#include "http/connection.h"

#define LARGEST_PRETTY (4 * MIB)

static void request_free(struct request *request)
{
    json_decref(request->json);
    evbuffer_free(request->body);
    arena_fini(&request->arena);
    free(request);
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    if (request->ev != NULL)
        evhttp_add_header(evhttp_request_get_output_headers(request->ev), name, value);
}

static void add_default_header(struct request *request, const char *name, const char *value)
{
    if (evhttp_find_header(evhttp_request_get_output_headers(request->ev), name) == NULL)
        request_add_header(request, name, value);
}

static void add_read_headers(struct request *request, int status)
{
    const struct cluster *cluster = request->api.cluster;
    struct arena *arena = &request->arena;

    /* Not on an error: the db's index may be above the one that this path shows next. */
    if (status == STATUS_OK)
        add_default_header(request, "X-Consul-Index",
                           arena_printf(arena, "%" PRIu64, db_index(request->api.db)));
    request_add_header(request, "X-Consul-KnownLeader",
                       is_empty(cluster_leader_address(cluster)) ? "false" : "true");
    request_add_header(request, "X-Consul-LastContact",
                       arena_printf(arena, "%" PRId64, cluster_last_contact(cluster)));
}

static void release_body(const void *data UNUSED, size_t len UNUSED, void *body)
{
    blob_unref(body);
}

static void send_reply(struct request *request, int status, const char *type, struct blob *body)
{
    struct evhttp_request *ev = request->ev;
    size_t len = body ? body->len : 0;

    log_debug("http: %s %.200s: %d", request->method, request->target.path, status);
    request->server->replies[MIN(status, STATUS_UNAVAILABLE) / 100]++;
    if (streq(request->method, "GET"))
        add_read_headers(request, status);
    if (type != NULL)
        request_add_header(request, "Content-Type", type);
    add_default_header(request, "X-Content-Type-Options", "nosniff");
    request_add_header(request, "Content-Length", arena_printf(&request->arena, "%zu", len));
    if (len > 0 && evhttp_request_get_command(ev) != EVHTTP_REQ_HEAD)
        evbuffer_add_reference(evhttp_request_get_output_buffer(ev), body->data, len, release_body,
                               blob_ref(body));
    connection_replying(request->connection, ev, body);
    evhttp_send_reply(ev, status, NULL, NULL);
}

static struct blob *blob_of(struct bytes contents)
{
    struct blob *blob = blob_new(contents.len);

    if (contents.len > 0)
        memcpy(blob->data, contents.data, contents.len);
    return blob;
}

/* Takes `body`, which may be NULL. */
static void finish(struct request *request, int status, const char *type, struct blob *body)
{
    if (request->ev != NULL && !connection_has_room(request->connection, body)) {
        struct refusal refusal;

        refuse_over_budget(&refusal);
        blob_unref(body);
        body = blob_of(bytes_of_string(arena_printf(&request->arena, "%s\n", refusal.err.text)));
        status = (int)refusal.status;
        type = TEXT_TYPE;
    }
    if (request->ev != NULL)
        send_reply(request, status, type, body);
    blob_unref(body);
    request_free(request);
}

static struct blob *dump(const json_t *value, size_t flags)
{
    char *text = allocated(json_dumps(value, flags | JSON_ENCODE_ANY));
    struct blob *blob = blob_of(bytes_of_string(text));

    free(text);
    return blob;
}

/* Takes `compact`. */
static struct blob *indented(struct blob *compact)
{
    json_t *value = json_loadb((const char *)compact->data, compact->len, JSON_DECODE_ANY, NULL);

    if (value == NULL)
        return compact;
    struct blob *pretty = dump(value, JSON_INDENT(4));
    json_decref(value);
    blob_unref(compact);
    return pretty;
}

void request_reply_blob(struct request *request, const char *content_type, struct blob *body)
{
    if (streq(content_type, JSON_TYPE) && request_param(request, "pretty") != NULL &&
        body->len <= LARGEST_PRETTY)
        body = indented(body);
    finish(request, STATUS_OK, content_type, body);
}

void request_reply_json(struct request *request, json_t *value)
{
    request_reply_blob(request, JSON_TYPE, dump(value, JSON_COMPACT));
    json_decref(value);
}

void request_reply_empty(struct request *request)
{
    finish(request, STATUS_OK, NULL, NULL);
}

void request_reply(struct request *request, int status, const char *content_type, struct bytes body)
{
    finish(request, status, content_type, blob_of(body));
}

void request_reply_refusal(struct request *request, const struct refusal *refusal)
{
    request_reply(request, (int)refusal->status, TEXT_TYPE,
                  bytes_of_string(arena_printf(&request->arena, "%s\n", refusal->err.text)));
}

static enum http_status status_of(enum error_kind kind)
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
    request_reply_refusal(request, &(struct refusal){ status_of(err->kind), *err });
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
        request_reply_empty(arg);
    else
        request_fail(arg, err);
}

struct sliced_reply {
    struct request *request;
    const char *content_type;
    const struct reply_steps *steps;
    void *arg;
    struct writer out;
};

static bool take_step(void *arg)
{
    struct sliced_reply *reply = arg;
    struct error err;
    enum reply_progress progress = reply->steps->step(reply->arg, &reply->out, &err);

    if (progress == REPLY_MORE || progress == REPLY_WAIT)
        return progress == REPLY_MORE;
    struct blob *body = progress == REPLY_END ? blob_of(buffer_bytes(&reply->out.text)) : NULL;

    buffer_fini(&reply->out.text);
    sliced_work_free(reply->request->work);
    if (reply->steps->free != NULL)
        reply->steps->free(reply->arg);
    if (body != NULL)
        request_reply_blob(reply->request, reply->content_type, body);
    else
        request_fail(reply->request, &err);
    return false;
}

void request_reply_sliced(struct request *request, const char *content_type,
                          const struct reply_steps *steps, void *arg)
{
    struct sliced_reply *reply = ARENA_NEW(&request->arena, struct sliced_reply);

    *reply = (struct sliced_reply){
        .request = request, .content_type = content_type, .steps = steps, .arg = arg
    };
    request->work = sliced_work_new("writing replies", take_step, reply);
    request_resume(request);
}

void request_resume(struct request *request)
{
    sliced_work_wake(request->work);
}
