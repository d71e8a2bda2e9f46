#include "client/client.h"

#include <utlist.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "http/client.h"

#define DEFAULT_TIMEOUT (30 * SECOND)
#define MAX_REPLY (2048 * MIB) /* Above the largest snapshot. */

struct client_exchange {
    char *method, *url;
    struct buffer body;
    int64_t timeout_ms;
    client_data_fn *on_data;
    void *data_arg;
    client_done_fn *done;
    void *arg;
    struct client_exchange *prev, *next;
};

struct client {
    struct address_text address;
    bool tls;
    char *token;
    struct http_client *http;
    struct client_exchange *queue;
    struct http_fetch *fetch; /* Of the first in the queue. */
};

static void exchange_free(struct client_exchange *exchange)
{
    buffer_fini(&exchange->body);
    free(exchange->method);
    free(exchange->url);
    free(exchange);
}

void client_reply_fini(struct client_reply *reply)
{
    buffer_fini(&reply->body);
    json_decref(reply->json);
    *reply = (struct client_reply){ 0 };
}

static enum error_kind kind_of_status(int status)
{
    switch (status) {
    case 401:
    case 403:
        return ERR_DENIED;
    case 404:
        return ERR_NOT_FOUND;
    case 409:
        return ERR_CONFLICT;
    case 413:
    case 429:
        return ERR_LIMIT;
    case 503:
        return ERR_UNAVAILABLE;
    default:
        return status < 500 ? ERR_INVALID : ERR_INTERNAL;
    }
}

static bool take_reply(struct http_fetch *fetch, struct client_reply *reply, struct error *err)
{
    const char *index = http_fetch_header(fetch, "X-Consul-Index");

    reply->status = http_fetch_status(fetch);
    if (index == NULL || !text_to_uint(index, UINT64_MAX, &reply->index))
        reply->index = 0;
    reply->body = *http_fetch_body(fetch);
    *http_fetch_body(fetch) = (struct buffer){ 0 };

    const char *text = (const char *)reply->body.data;
    const char *type = http_fetch_header(fetch, "Content-Type");
    if (reply->status != 200 && (is_empty(text) || text[0] == '<'))
        return failure(err, kind_of_status(reply->status), "the server answered HTTP %d",
                       reply->status);
    if (reply->status != 200)
        return failure(err, kind_of_status(reply->status), "%.*s", (int)strcspn(text, "\r\n"),
                       text);
    if (type == NULL || !text_has_prefix(type, "application/json") || reply->body.len == 0)
        return true;
    reply->json = json_parse(buffer_bytes(&reply->body), err);
    return reply->json != NULL;
}

static void start_next(struct client *client);

static void on_end(void *arg, const struct error *trouble)
{
    struct client *client = arg;
    struct client_exchange *exchange = client->queue;
    struct client_reply reply = { 0 };
    struct error err;
    bool ok = trouble == NULL && take_reply(client->fetch, &reply, &err);

    if (trouble != NULL)
        error_set(&err, ERR_UNAVAILABLE, "no answer from %s: %s", client->address.text,
                  trouble->text);
    http_fetch_free(client->fetch);
    client->fetch = NULL;
    DL_DELETE(client->queue, exchange);
    exchange->done(exchange->arg, &reply, ok ? NULL : &err);
    client_reply_fini(&reply);
    exchange_free(exchange);
    start_next(client);
}

static void on_data(void *arg, struct bytes data)
{
    const struct client *client = arg;

    if (data.len > 0)
        client->queue->on_data(client->queue->data_arg, data);
}

static void start_next(struct client *client)
{
    struct client_exchange *exchange = client->queue;
    const char *const token[] = { "X-Consul-Token", client->token, NULL };

    if (exchange == NULL || client->fetch != NULL)
        return;
    client->fetch =
        http_fetch_start(client->http, &(struct http_fetch_options){
                                           .method = exchange->method,
                                           .url = exchange->url,
                                           .headers = client->token != NULL ? token : NULL,
                                           .body = buffer_bytes(&exchange->body),
                                           .silence_ms = exchange->timeout_ms,
                                           .max_body = MAX_REPLY,
                                           .on_data = exchange->on_data != NULL ? on_data : NULL,
                                           .on_end = on_end,
                                           .arg = client,
                                       });
    buffer_fini(&exchange->body);
}

static bool parse_address(const char *text, struct address *address, bool *tls, struct error *err)
{
    const char *rest = strstr(text, "://");
    bool is_url = rest != NULL;

    if (strchr(text, '@') != NULL) /* The errors below would repeat a password. */
        return failure(err, ERR_INVALID, "an address takes no user or password; use a token");
    if (is_url && !text_has_prefix(text, "http://") && !text_has_prefix(text, "https://"))
        return failure(err, ERR_INVALID, "\"%.80s\" must begin with http:// or https://", text);
    *tls = is_url ? text_has_prefix(text, "https") : *tls;
    rest = is_url ? rest + 3 : text;

    int len = (int)strlen(rest) - text_has_suffix(rest, "/");
    bool needs_port = is_url && len > 0 && (strchr(rest, ':') == NULL || rest[len - 1] == ']');
    char *full = xasprintf("%.*s%s", len, rest, !needs_port ? "" : *tls ? ":443" : ":80");
    bool ok = address_parse(full, address, err);
    free(full);
    return ok;
}

static struct http_client *http_client_of(const struct client_options *options, struct error *err)
{
    struct tls_identity *identity = tls_identity_new();
    struct tls_roots *roots = NULL;
    bool ok = options->cert_file == NULL ||
              tls_identity_load(identity, options->cert_file, options->key_file, NULL, err);

    if (ok && options->ca_file != NULL)
        ok = (roots = tls_roots_load(options->ca_file, err)) != NULL;
    if (ok)
        return http_client_new(roots, identity);
    tls_identity_free(identity);
    return NULL;
}

struct client *client_new(const struct client_options *options, struct error *err)
{
    bool tls = options->ca_file != NULL || options->cert_file != NULL;
    struct address address;

    if (!parse_address(options->address, &address, &tls, err))
        return NULL;

    struct http_client *http = http_client_of(options, err);
    if (http == NULL)
        return NULL;

    struct client *client = NEW(struct client);
    client->address = address_text(address.host, address.port);
    client->tls = tls;
    client->http = http;
    replace_string(&client->token, options->token);
    return client;
}

void client_free(struct client *client)
{
    struct client_exchange *exchange, *next;

    if (client == NULL)
        return;
    http_fetch_free(client->fetch);
    http_client_free(client->http);
    DL_FOREACH_SAFE(client->queue, exchange, next)
        exchange_free(exchange);
    free(client->token);
    free(client);
}

void client_send(struct client *client, const struct client_request *request, client_done_fn *done,
                 void *arg)
{
    struct client_exchange *exchange = NEW(struct client_exchange);
    char *json =
        request->body ? allocated(json_dumps(request->body, JSON_COMPACT | JSON_ENCODE_ANY)) : NULL;
    struct bytes body = json != NULL ? bytes_of_string(json) : request->raw;

    *exchange = (struct client_exchange){
        .method = xstrdup(request->method),
        .url = xasprintf("%s://%s%s", client->tls ? "https" : "http", client->address.text,
                         request->path),
        .timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : DEFAULT_TIMEOUT,
        .on_data = request->on_data,
        .data_arg = request->data_arg,
        .done = done,
        .arg = arg,
    };
    if (body.len > 0)
        buffer_append(&exchange->body, body.data, body.len);
    free(json);
    DL_APPEND(client->queue, exchange);
    start_next(client);
}

struct waiter {
    struct client_reply *reply;
    struct error *err;
    bool done, ok;
};

static void on_awaited(void *arg, struct client_reply *reply, const struct error *err)
{
    struct waiter *waiter = arg;

    waiter->done = true;
    waiter->ok = err == NULL;
    if (err != NULL)
        *waiter->err = *err;
    if (waiter->reply != NULL) {
        *waiter->reply = *reply;
        *reply = (struct client_reply){ 0 };
    }
    loop_stop();
}

bool client_call(struct client *client, const struct client_request *request,
                 struct client_reply *reply, struct error *err)
{
    struct waiter waiter = { .reply = reply, .err = err };

    client_send(client, request, on_awaited, &waiter);
    while (!waiter.done)
        loop_run();
    return waiter.ok;
}

char *client_escape(struct arena *arena, const char *text)
{
    char *escaped = http_url_escape(text);
    char *copy = arena_strdup(arena, escaped);

    free(escaped);
    return copy;
}
