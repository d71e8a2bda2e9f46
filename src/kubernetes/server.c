#include "kubernetes/server.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "http/client.h"
#include "kubernetes/kubeconfig.h"

#define PAGE_SIZE 500
#define PATIENCE (10 * SECOND)
#define LONGEST_PAUSE_SECONDS 60
#define MAX_REFUSAL (64 * KIB)

struct kube_server {
    struct arena arena;
    const char *source;
    struct kube_config config;
    char *public_url;
    char *token; /* The last that could be read, or NULL. */
    struct http_client *http;
    uint64_t calls[KUBE_VERBS];
};

struct kube_call {
    struct kube_server *server;
    struct kube_request request; /* Only what names it in an error. */
    struct arena arena;
    struct http_fetch *fetch;
    const struct kube_call_handler *handler;
    void *arg;
};

static const struct {
    const char *name, *method;
} verbs[KUBE_VERBS] = {
    [KUBE_GET] = { "get", "GET" },       [KUBE_LIST] = { "list", "GET" },
    [KUBE_WATCH] = { "watch", "GET" },   [KUBE_CREATE] = { "create", "POST" },
    [KUBE_PATCH] = { "patch", "PATCH" }, [KUBE_DELETE] = { "delete", "DELETE" },
};

const char *kube_verb_name(enum kube_verb verb)
{
    return verbs[verb].name;
}

uint64_t kube_server_calls(const struct kube_server *server, enum kube_verb verb)
{
    return server->calls[verb];
}

const char *kube_server_url(const struct kube_server *server)
{
    return server->public_url;
}

static bool read_token(struct kube_server *server, struct error *err)
{
    if (server->config.token_file == NULL)
        return true;

    char *token = kube_config_read_token(server->config.token_file, err);
    if (token == NULL)
        return false;
    free(server->token);
    server->token = token;
    return true;
}

/* A token that stands in the kubeconfig itself is looked for again only once it is refused. */
static void reread_config(struct kube_server *server)
{
    struct arena arena = { 0 };
    struct kube_config now;
    struct error err;

    if (kube_config_load(&arena, server->source, &now, &err) && now.token != NULL &&
        streq(now.url, server->config.url))
        replace_string(&server->token, now.token);
    arena_fini(&arena);
}

static struct http_client *http_client_of(const struct kube_config *config, struct error *err)
{
    struct tls_identity *identity = tls_identity_new();
    struct tls_roots *roots = NULL;
    bool ok = config->certificate_pem == NULL ||
              tls_identity_set(identity, config->certificate_pem, config->key_pem, err) ||
              failure_in(err, "the client certificate");

    if (ok && config->roots_pem != NULL)
        ok = (roots = tls_roots_parse(&config->roots_pem, 1, err)) != NULL ||
             failure_in(err, "the certificate authority");
    if (ok)
        return http_client_new(roots, identity);
    tls_identity_free(identity);
    return NULL;
}

static bool set_up(struct kube_server *server, struct error *err)
{
    if (!kube_config_load(&server->arena, server->source, &server->config, err))
        return false;
    server->public_url = http_url_public(server->config.url, err);
    if (server->public_url == NULL)
        return failure_in(err, "the server");
    if (text_has_suffix(server->public_url, "/"))
        server->public_url[strlen(server->public_url) - 1] = '\0';
    if (server->config.skip_verify || text_has_prefix(server->public_url, "http://"))
        log_warn("Kubernetes: %s is not verified, so whoever is in between can act in its place",
                 server->public_url);
    replace_string(&server->token, server->config.token);
    return read_token(server, err) && (server->http = http_client_of(&server->config, err)) != NULL;
}

struct kube_server *kube_server_new(const char *source, struct error *err)
{
    struct kube_server *server = NEW(struct kube_server);

    server->source = arena_strdup(&server->arena, source);
    if (set_up(server, err))
        return server;
    kube_server_free(server);
    return NULL;
}

void kube_server_free(struct kube_server *server)
{
    if (server == NULL)
        return;
    http_client_free(server->http);
    free(server->public_url);
    free(server->token);
    arena_fini(&server->arena);
    free(server);
}

static void name_request(const struct kube_request *request, struct error *err)
{
    const struct kube_resource *resource = request->resource;

    error_prefix(err, "cannot %s %s%s%s in %s%s", kube_verb_name(request->verb), resource->plural,
                 is_empty(resource->group) ? "" : ".", resource->group,
                 request->namespace != NULL ? "namespace " : "all namespaces",
                 request->namespace != NULL ? request->namespace : "");
}

void kube_failure_read(const struct kube_request *request, int status, const json_t *details,
                       struct kube_failure *failure)
{
    const char *message = kube_text(details, "message");
    json_int_t seconds = json_integer_value(
        json_object_get(json_object_get(details, "details"), "retryAfterSeconds"));
    struct error *err = &failure->err;

    failure->status = status;
    failure->pause_ms = MIN(MAX(seconds, 0), LONGEST_PAUSE_SECONDS) * SECOND;
    if (status == 401)
        error_set(err, ERR_DENIED, "the API server refuses our credentials (401); renew them");
    else if (status == 403 && strstr(message, "cannot ") != NULL) /* And not, say, a quota. */
        error_set(err, ERR_DENIED,
                  "the permission is missing; add it to the gateway's role (%.300s)", message);
    else
        error_set(err, ERR_UNAVAILABLE, "the API server answered %d%s%.300s", status,
                  is_empty(message) ? "" : ": ", message);
    name_request(request, err);
}

static void read_refusal(struct kube_call *call, struct kube_failure *failure)
{
    const char *retry_after = http_fetch_header(call->fetch, "Retry-After");
    json_t *details = json_parse(buffer_bytes(http_fetch_body(call->fetch)), &failure->err);
    uint64_t seconds;

    kube_failure_read(&call->request, http_fetch_status(call->fetch), details, failure);
    json_decref(details);
    if (retry_after != NULL && text_to_uint(retry_after, UINT64_MAX, &seconds))
        failure->pause_ms = (int64_t)MIN(seconds, LONGEST_PAUSE_SECONDS) * SECOND;
    if (failure->status == 401)
        reread_config(call->server);
}

static void on_end(void *arg, const struct error *err)
{
    struct kube_call *call = arg;
    struct kube_failure failure = { 0 };

    if (err != NULL && err->kind == ERR_DENIED)
        error_set(&failure.err, ERR_DENIED,
                  "the API server %s: %.*s; check the server and its certificate-authority",
                  call->server->public_url, (int)strcspn(err->text, ";"), err->text);
    else if (err != NULL)
        error_set(&failure.err, ERR_UNAVAILABLE, "no answer from the API server %s: %s",
                  call->server->public_url, err->text);
    else if (http_fetch_status(call->fetch) / 100 != 2)
        read_refusal(call, &failure);
    call->handler->done(call->arg, failure.err.kind != 0 ? &failure : NULL);
}

static void on_data(void *arg, struct bytes data)
{
    const struct kube_call *call = arg;

    if (call->handler->data != NULL)
        call->handler->data(call->arg, data);
}

static void append_escaped(struct buffer *url, const char *before, const char *value)
{
    if (value == NULL)
        return;

    char *escaped = http_url_escape(value);
    buffer_printf(url, "%s%s", before, escaped);
    free(escaped);
}

static char *url_of(const struct kube_server *server, const struct kube_request *request)
{
    const char *group = request->resource->group;
    struct buffer url = { 0 };

    buffer_printf(&url, "%s/%s%s/v1", server->config.url, is_empty(group) ? "api" : "apis/", group);
    append_escaped(&url, "/namespaces/", request->namespace);
    buffer_printf(&url, "/%s", request->resource->plural);
    append_escaped(&url, "/", request->name);
    /* A list names no version, so that no lagging server can take us back in time. */
    if (request->verb == KUBE_LIST)
        buffer_printf(&url, "?limit=%d", PAGE_SIZE);
    if (request->verb == KUBE_WATCH)
        buffer_printf(&url, "?watch=true&allowWatchBookmarks=true&timeoutSeconds=%d",
                      KUBE_WATCH_SECONDS);
    append_escaped(&url,
                   request->verb == KUBE_LIST ? "&continue=" : "&resourceVersion=", request->from);
    return buffer_release(&url);
}

struct kube_call *kube_call_start(struct kube_server *server, const struct kube_request *request,
                                  const struct kube_call_handler *handler, void *arg)
{
    struct kube_call *call = NEW(struct kube_call);
    struct error err;

    *call = (struct kube_call){ .server = server, .handler = handler, .arg = arg };
    call->request = (struct kube_request){
        .verb = request->verb,
        .resource = request->resource,
        .namespace = request->namespace ? arena_strdup(&call->arena, request->namespace) : NULL,
    };
    server->calls[request->verb]++;
    if (!read_token(server, &err))
        log_throttled(LOG_LEVEL_WARN, "Kubernetes: %s; using the last token", err.text);

    char *url = url_of(server, request);
    char *body = request->body ? allocated(json_dumps(request->body, JSON_COMPACT)) : NULL;
    const char *const headers[] = {
        "Accept",
        "application/json",
        "Content-Type",
        request->verb == KUBE_PATCH ? "application/merge-patch+json" : "application/json",
        server->token != NULL ? "Authorization" : NULL,
        server->token != NULL ? arena_printf(&call->arena, "Bearer %s", server->token) : NULL,
        NULL,
    };
    const struct http_fetch_options options = {
        .method = verbs[request->verb].method,
        .url = url,
        .headers = headers,
        .body = bytes_of_string(body != NULL ? body : ""),
        .server_name = server->config.server_name,
        .skip_verify = server->config.skip_verify,
        .silence_ms = KUBE_WATCH_SECONDS * SECOND + PATIENCE,
        .max_body = MAX_REFUSAL,
        .cut_body = true,
        .on_data = on_data,
        .on_end = on_end,
        .arg = call,
    };
    call->fetch = http_fetch_start(server->http, &options);
    free(body);
    free(url);
    return call;
}

void kube_call_pause(struct kube_call *call, bool paused)
{
    http_fetch_pause(call->fetch, paused);
}

void kube_call_free(struct kube_call *call)
{
    if (call == NULL)
        return;
    http_fetch_free(call->fetch);
    arena_fini(&call->arena);
    free(call);
}
