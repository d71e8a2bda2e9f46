/* Passes on 2xx and warns on 429. Each request has a connection of its own. */
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lookup.h"
#include "base/loop.h"
#include "base/text.h"
#include "checks/probe_kind.h"
#include "config/url.h"
#include "tls/session.h"

#define MAX_REDIRECTS 10
#define MAX_HEADERS (64 * KIB)
#define MAX_CHUNK (256 * KIB) /* evhttp holds a whole chunk before it shows us any of it. */
#define TOO_MANY_REQUESTS 429

struct http {
    struct url first, url;
    const char *method, *body;
    unsigned redirects;
    struct lookup *lookup;
    const struct addrinfo *untried; /* evhttp makes the connections, and would try only one. */
    struct timer *retry; /* Leaves evhttp's callbacks before their connection is freed. */

    struct evhttp_connection *connection;
    bufferevent_event_cb evhttp_on_connect;
    struct error cause; /* Of having no reply. */
    bool connected, broken;
    int status;
    const char *location;
    struct buffer text; /* The start of the body. */
};

/* evhttp puts no limit on the line that gives a chunk's size. A high watermark would not do, since
 * libevent spins on a reader that stays above it. */
static void limit_input(struct evbuffer *input, const struct evbuffer_cb_info *info UNUSED,
                        void *arg)
{
    if (evbuffer_get_length(input) > 2 * MAX_CHUNK)
        probe_finish(arg, HEALTH_CRITICAL, "the reply is not valid HTTP");
}

static void disconnect(struct probe *probe)
{
    struct http *http = probe->state;

    if (http->connection != NULL) {
        struct bufferevent *socket = evhttp_connection_get_bufferevent(http->connection);

        evbuffer_remove_cb(bufferevent_get_input(socket), limit_input, probe);
        evhttp_connection_free(http->connection);
    }
    http->connection = NULL;
    http->connected = http->broken = false;
    http->status = 0;
    http->location = NULL;
    buffer_fini(&http->text);
}

static void stop(struct probe *probe)
{
    struct http *http = probe->state;

    lookup_free(http->lookup);
    disconnect(probe);
    timer_free(http->retry);
}

/* Makes one line of it, in place. */
static const char *squeeze(struct buffer *text)
{
    size_t used = 0;

    for (size_t i = 0; i < text->len; i++) {
        if (text->data[i] > ' ')
            text->data[used++] = text->data[i];
        else if (used > 0 && text->data[used - 1] != ' ')
            text->data[used++] = ' ';
    }
    if (used == 0)
        return "";
    text->data[text->data[used - 1] == ' ' ? used - 1 : used] = '\0';
    return (const char *)text->data;
}

static void judge(struct probe *probe)
{
    struct http *http = probe->state;
    const char *text = squeeze(&http->text);
    enum health result = http->status / 100 == 2             ? HEALTH_PASSING
                         : http->status == TOO_MANY_REQUESTS ? HEALTH_WARNING
                                                             : HEALTH_CRITICAL;

    probe_finish(probe, result, "%d%s%s", http->status, is_empty(text) ? "" : " ", text);
}

static int on_headers(struct evhttp_request *reply, void *arg)
{
    struct probe *probe = arg;
    struct http *http = probe->state;
    const char *location = evhttp_find_header(evhttp_request_get_input_headers(reply), "Location");

    http->status = evhttp_request_get_response_code(reply);
    if (http->status / 100 != 3 || location == NULL || probe->definition->disable_redirects)
        return 0;
    http->location = arena_strdup(&probe->arena, location);
    timer_defer(http->retry);
    return 0;
}

static void on_body(struct evhttp_request *reply, void *arg)
{
    struct probe *probe = arg;
    struct http *http = probe->state;
    struct evbuffer *input = evhttp_request_get_input_buffer(reply);
    size_t len = MIN(evbuffer_get_length(input), PROBE_MAX_OUTPUT - http->text.len);

    if (probe->finished || http->location != NULL)
        return;
    evbuffer_remove(input, buffer_extend(&http->text, len), len);
    if (http->text.len == PROBE_MAX_OUTPUT)
        judge(probe);
}

static void on_error(enum evhttp_request_error error, void *arg)
{
    const struct probe *probe = arg;
    struct http *http = probe->state;

    if (!http->connected)
        return;
    http->broken = error != EVREQ_HTTP_DATA_TOO_LONG;
    error_set(&http->cause, ERR_UNAVAILABLE, "%s",
              error == EVREQ_HTTP_EOF ? "the connection closed before a whole reply came"
                                      : "the reply is not valid HTTP, or its headers are too long");
}

static void on_reply(struct evhttp_request *reply UNUSED, void *arg)
{
    struct probe *probe = arg;
    const struct http *http = probe->state;

    if (probe->finished || http->location != NULL)
        return;
    if (http->status != 0 && !http->broken)
        judge(probe);
    else if (!http->connected && http->untried != NULL)
        timer_defer(http->retry);
    else
        probe_fail_connection(probe, http->cause.text);
}

static bool is_unreachable(int cause, unsigned long tls_error)
{
    return ERR_GET_LIB(tls_error) != ERR_LIB_SSL &&
           (cause == ECONNREFUSED || cause == EHOSTUNREACH || cause == ENETUNREACH);
}

/* evhttp does not say why a connection failed, so we look at the event before it does. */
static void on_connect(struct bufferevent *socket, short what, void *arg)
{
    struct http *http = arg;
    int cause = errno;
    unsigned long tls_error = http->url.tls ? bufferevent_get_openssl_error(socket) : 0;

    http->connected = what & BEV_EVENT_CONNECTED;
    if (!http->connected && http->url.tls && !is_unreachable(cause, tls_error))
        tls_session_explain(bufferevent_openssl_get_ssl(socket), tls_error, &http->cause);
    else if (!http->connected)
        error_set(&http->cause, ERR_UNAVAILABLE, "cannot connect: %s", strerror(cause));
    http->evhttp_on_connect(socket, what, http->connection);
}

static void add_default(struct evkeyvalq *headers, const char *name, const char *value)
{
    if (evhttp_find_header(headers, name) == NULL)
        evhttp_add_header(headers, name, value);
}

static void add_headers(struct probe *probe, struct evkeyvalq *headers)
{
    const Stored__Probe *definition = probe->definition;
    const struct http *http = probe->state;

    /* They may hold credentials, which a redirect must not carry to another server. */
    if (url_same_origin(&http->url, &http->first))
        for (size_t i = 0; i < definition->n_headers; i++)
            evhttp_add_header(headers, definition->headers[i]->key, definition->headers[i]->value);
    if (http->url.credentials != NULL) {
        char *encoded = base64_encode(bytes_of_string(http->url.credentials), true);

        add_default(headers, "Authorization", arena_printf(&probe->arena, "Basic %s", encoded));
        free(encoded);
    }
    if (!is_empty(http->body))
        add_default(headers, "Content-Length",
                    arena_printf(&probe->arena, "%zu", strlen(http->body)));
    add_default(headers, "Host", http->url.authority);
    add_default(headers, "User-Agent", "peerstream-health-check");
    add_default(headers, "Accept", "text/plain, */*");
    add_default(headers, "Connection", "close");
}

static enum evhttp_cmd_type command_of(const char *method)
{
    static const struct {
        const char *name;
        enum evhttp_cmd_type command;
    } methods[] = {
        { "HEAD", EVHTTP_REQ_HEAD },       { "POST", EVHTTP_REQ_POST },
        { "PUT", EVHTTP_REQ_PUT },         { "DELETE", EVHTTP_REQ_DELETE },
        { "OPTIONS", EVHTTP_REQ_OPTIONS }, { "TRACE", EVHTTP_REQ_TRACE },
        { "PATCH", EVHTTP_REQ_PATCH },
    };

    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (strcasecmp(method, methods[i].name) == 0)
            return methods[i].command;
    return EVHTTP_REQ_GET;
}

/* To the next of the host's addresses. */
static struct evhttp_connection *next_connection(struct http *http, struct bufferevent *socket,
                                                 int64_t timeout_ms)
{
    /* Longer than the probe's own, which evhttp's default may not be. */
    const struct timeval patience = { .tv_sec = timeout_ms / SECOND + 2 };
    char ip[NI_MAXHOST] = "";

    getnameinfo(http->untried->ai_addr, http->untried->ai_addrlen, ip, sizeof(ip), NULL, 0,
                NI_NUMERICHOST);
    http->untried = http->untried->ai_next;
    struct evhttp_connection *connection = allocated(evhttp_connection_base_bufferevent_new(
        loop_base(), loop_resolver(), socket, ip, http->url.port));
    evhttp_connection_set_timeout_tv(connection, &patience);
    evhttp_connection_set_max_headers_size(connection, MAX_HEADERS);
    evhttp_connection_set_max_body_size(connection, MAX_CHUNK);
    return connection;
}

static void send_request(struct probe *probe)
{
    struct http *http = probe->state;
    struct bufferevent *socket =
        http->url.tls ? probe_tls_socket(probe, -1, http->url.host)
                      : allocated(bufferevent_socket_new(loop_base(), -1, BEV_OPT_DEFER_CALLBACKS));
    struct evhttp_request *request = allocated(evhttp_request_new(on_reply, probe));

    http->connection = next_connection(http, socket, probe_timeout(probe));
    evbuffer_add_cb(bufferevent_get_input(socket), limit_input, probe);
    evhttp_request_set_header_cb(request, on_headers);
    evhttp_request_set_chunked_cb(request, on_body);
    evhttp_request_set_error_cb(request, on_error);
    add_headers(probe, evhttp_request_get_output_headers(request));
    evbuffer_add(evhttp_request_get_output_buffer(request), http->body, strlen(http->body));
    error_set(&http->cause, ERR_UNAVAILABLE, "cannot connect");
    if (evhttp_make_request(http->connection, request, command_of(http->method),
                            http->url.target) != 0) {
        probe_finish(probe, HEALTH_CRITICAL, "cannot connect: %s", strerror(errno));
        return;
    }
    bufferevent_getcb(socket, NULL, NULL, &http->evhttp_on_connect, NULL);
    if (http->evhttp_on_connect != NULL)
        bufferevent_setcb(socket, NULL, NULL, on_connect, http);
}

static void on_found(void *arg, const struct addrinfo *found, const struct error *err)
{
    struct probe *probe = arg;
    struct http *http = probe->state;

    http->untried = found;
    if (err != NULL)
        probe_finish(probe, HEALTH_CRITICAL, "%s", err->text);
    else
        send_request(probe);
}

static void visit(struct probe *probe)
{
    struct http *http = probe->state;

    lookup_free(http->lookup);
    http->lookup = lookup_start(http->url.host, http->url.port, on_found, probe);
}

static void follow_redirect(struct probe *probe, const char *location, int status)
{
    struct http *http = probe->state;
    struct error err;

    if (status != 307 && status != 308 && command_of(http->method) != EVHTTP_REQ_HEAD) {
        http->method = "GET";
        http->body = "";
    }
    if (++http->redirects > MAX_REDIRECTS)
        probe_finish(probe, HEALTH_CRITICAL, "more than %d redirects", MAX_REDIRECTS);
    else if (!url_parse(&probe->arena, location, &http->url, &http->url, &err))
        probe_finish(probe, HEALTH_CRITICAL, "cannot follow a redirect: %s", err.text);
    else
        visit(probe);
}

static void retry(void *arg)
{
    struct probe *probe = arg;
    struct http *http = probe->state;
    const char *location = http->location;
    int status = http->status;

    disconnect(probe);
    if (location != NULL)
        follow_redirect(probe, location, status);
    else
        send_request(probe);
}

void probe_start_http(struct probe *probe)
{
    const Stored__Probe *definition = probe->definition;
    struct http *http = ARENA_NEW(&probe->arena, struct http);
    struct error err;

    probe->state = http;
    probe->stop = stop;
    probe->label = "HTTP";
    http->retry = timer_new(retry, probe);
    http->method = is_empty(definition->method) ? "GET" : definition->method;
    http->body = definition->body;
    if (!url_parse(&probe->arena, definition->target, NULL, &http->url, &err)) {
        probe_finish(probe, HEALTH_CRITICAL, "%s", err.text);
        return;
    }
    http->first = http->url;
    /* Without the credentials and the query, where a secret may be. */
    probe->label = arena_printf(&probe->arena, "HTTP %s %s://%s%.*s", http->method,
                                http->url.tls ? "https" : "http", http->url.authority,
                                (int)strcspn(http->url.target, "?"), http->url.target);
    visit(probe);
}
