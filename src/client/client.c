#include "client/client.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <utlist.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "tls/roots.h"
#include "tls/session.h"

#define DEFAULT_TIMEOUT (30 * SECOND)

struct exchange {
    enum evhttp_cmd_type method;
    char *path;
    struct evbuffer *body;
    int64_t timeout_ms;
    client_done_fn *done;
    void *arg;

    bool started, ended;
    const char *trouble; /* What libevent says went wrong after it had connected. */
    struct client_reply reply;
    struct error err;
    struct exchange *prev, *next;
};

struct client {
    struct address address;
    char *token;
    struct tls_roots *roots; /* NULL for plain HTTP. */
    struct evhttp_connection *connection;
    bool spent; /* libevent would reconnect by itself, but with the old TLS session. */
    struct exchange *queue;
    struct timer *pump;
};

static void exchange_free(struct exchange *exchange)
{
    client_reply_fini(&exchange->reply);
    evbuffer_free(exchange->body);
    free(exchange->path);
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

static void take_reply(struct exchange *exchange, struct evhttp_request *request)
{
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    const char *index = evhttp_find_header(headers, "X-Consul-Index");
    const char *type = evhttp_find_header(headers, "Content-Type");
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    struct client_reply *reply = &exchange->reply;
    size_t len = evbuffer_get_length(input);

    reply->status = evhttp_request_get_response_code(request);
    if (index == NULL || !text_to_uint(index, UINT64_MAX, &reply->index))
        reply->index = 0;
    evbuffer_remove(input, buffer_extend(&reply->body, len), len);

    const char *text = (const char *)reply->body.data;
    if (reply->status != HTTP_OK && (len == 0 || text[0] == '<'))
        error_set(&exchange->err, kind_of_status(reply->status), "the server answered HTTP %d",
                  reply->status);
    else if (reply->status != HTTP_OK)
        error_set(&exchange->err, kind_of_status(reply->status), "%.*s", (int)strcspn(text, "\r\n"),
                  text);
    else if (type != NULL && text_has_prefix(type, "application/json") && len > 0)
        reply->json = json_parse(buffer_bytes(&reply->body), &exchange->err);
}

static void explain_silence(const struct client *client, struct exchange *exchange)
{
    struct bufferevent *socket = evhttp_connection_get_bufferevent(client->connection);
    unsigned long tls_error = client->roots ? bufferevent_get_openssl_error(socket) : 0;
    int dns_error = bufferevent_socket_get_dns_error(socket);
    struct error *err = &exchange->err;

    /* libevent also lists SSL_get_error()'s small codes, which belong to no library. */
    while (tls_error != 0 && tls_error <= UINT8_MAX)
        tls_error = bufferevent_get_openssl_error(socket);
    if (tls_error != 0)
        tls_session_explain(bufferevent_openssl_get_ssl(socket), tls_error, err);
    else if (dns_error != 0)
        error_set(err, ERR_UNAVAILABLE, "%s", evutil_gai_strerror(dns_error));
    else
        error_set(err, ERR_UNAVAILABLE, "%s",
                  exchange->trouble ? exchange->trouble : "cannot connect");
    error_prefix(err, "no answer from %s",
                 address_text(client->address.host, client->address.port).text);
    err->kind = ERR_UNAVAILABLE;
}

static void on_trouble(enum evhttp_request_error error, void *arg)
{
    const struct client *client = arg;

    client->queue->trouble = error == EVREQ_HTTP_TIMEOUT          ? "timed out"
                             : error == EVREQ_HTTP_INVALID_HEADER ? "it does not speak HTTP"
                                                                  : "the connection failed";
}

static void on_reply(struct evhttp_request *request, void *arg)
{
    struct client *client = arg;

    if (request != NULL && evhttp_request_get_response_code(request) != 0) {
        take_reply(client->queue, request);
    } else {
        explain_silence(client, client->queue);
        client->spent = true;
    }
    client->queue->ended = true;
    timer_defer(client->pump);
}

static void on_close(struct evhttp_connection *connection UNUSED, void *arg)
{
    ((struct client *)arg)->spent = true;
}

static void reconnect(struct client *client)
{
    const char *host = client->address.host;
    struct bufferevent *socket = NULL;

    if (client->connection != NULL)
        evhttp_connection_free(client->connection);
    if (client->roots != NULL) {
        socket = allocated(bufferevent_openssl_socket_new(
            loop_base(), -1, tls_session_client(NULL, TLS_HTTP1, client->roots, host),
            BUFFEREVENT_SSL_CONNECTING, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
        bufferevent_openssl_set_allow_dirty_shutdown(socket, 1);
    }
    client->connection = allocated(evhttp_connection_base_bufferevent_new(
        loop_base(), NULL, socket, host, client->address.port));
    client->spent = false;
    evhttp_connection_set_closecb(client->connection, on_close, client);
    if (streq(host, "localhost")) /* Only the first address is tried, and that may be ::1. */
        evhttp_connection_set_family(client->connection, AF_INET);
}

static void start(struct client *client, struct exchange *exchange)
{
    struct evhttp_request *request = allocated(evhttp_request_new(on_reply, client));
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    const struct timeval timeout = { exchange->timeout_ms / SECOND,
                                     exchange->timeout_ms % SECOND * 1000 };
    const int on = 1;

    if (client->connection == NULL || client->spent)
        reconnect(client);
    exchange->started = true;
    evhttp_connection_set_timeout_tv(client->connection, &timeout);
    evhttp_request_set_error_cb(request, on_trouble);
    evhttp_add_header(headers, "Host",
                      address_text(client->address.host, client->address.port).text);
    if (client->token != NULL)
        evhttp_add_header(headers, "X-Consul-Token", client->token);
    evbuffer_add_buffer(evhttp_request_get_output_buffer(request), exchange->body);
    if (evhttp_make_request(client->connection, request, exchange->method, exchange->path) != 0 &&
        !exchange->ended) {
        evhttp_request_free(request);
        on_reply(NULL, client);
    }
    setsockopt(bufferevent_getfd(evhttp_connection_get_bufferevent(client->connection)),
               IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

/* Outside libevent's callbacks, so that the connection may be replaced. */
static void pump(void *arg)
{
    struct client *client = arg;
    struct exchange *first = client->queue;

    if (first != NULL && first->ended) {
        DL_DELETE(client->queue, first);
        first->done(first->arg, &first->reply, first->err.kind != 0 ? &first->err : NULL);
        exchange_free(first);
    }
    if (client->queue != NULL && !client->queue->started)
        start(client, client->queue);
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

struct client *client_new(const struct client_options *options, struct error *err)
{
    struct client *client = NEW(struct client);
    bool tls = options->ca_file != NULL;

    client->pump = timer_new(pump, client);
    replace_string(&client->token, options->token);

    bool ok = parse_address(options->address, &client->address, &tls, err);
    if (ok && tls) {
        client->roots =
            options->ca_file ? tls_roots_load(options->ca_file, err) : tls_roots_system();
        ok = client->roots != NULL;
    }
    if (ok)
        return client;
    client_free(client);
    return NULL;
}

void client_free(struct client *client)
{
    struct exchange *exchange, *next;

    if (client == NULL)
        return;
    if (client->connection != NULL)
        evhttp_connection_free(client->connection);
    DL_FOREACH_SAFE(client->queue, exchange, next)
        exchange_free(exchange);
    timer_free(client->pump);
    tls_roots_unref(client->roots);
    free(client->token);
    free(client);
}

static enum evhttp_cmd_type method_of(const char *name)
{
    return streq(name, "PUT")      ? EVHTTP_REQ_PUT
           : streq(name, "POST")   ? EVHTTP_REQ_POST
           : streq(name, "DELETE") ? EVHTTP_REQ_DELETE
                                   : EVHTTP_REQ_GET;
}

void client_send(struct client *client, const struct client_request *request, client_done_fn *done,
                 void *arg)
{
    struct exchange *exchange = NEW(struct exchange);
    char *json =
        request->body ? allocated(json_dumps(request->body, JSON_COMPACT | JSON_ENCODE_ANY)) : NULL;
    struct bytes body = json != NULL ? bytes_of_string(json) : request->raw;

    *exchange = (struct exchange){
        .method = method_of(request->method),
        .path = xstrdup(request->path),
        .body = allocated(evbuffer_new()),
        .timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : DEFAULT_TIMEOUT,
        .done = done,
        .arg = arg,
    };
    if (body.len > 0)
        evbuffer_add(exchange->body, body.data, body.len);
    free(json);
    DL_APPEND(client->queue, exchange);
    timer_defer(client->pump);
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
    char *encoded = allocated(evhttp_encode_uri(text));
    char *copy = arena_strdup(arena, encoded);

    free(encoded);
    return copy;
}
