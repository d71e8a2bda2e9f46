/* Passes on 2xx and warns on 429. Each request has a connection of its own. */
#include <strings.h>

#include "base/clock.h"
#include "checks/probe_kind.h"
#include "http/client.h"

#define MAX_REDIRECTS 10
#define TOO_MANY_REQUESTS 429

/* Kept for good, since reading the system's roots costs far more than a handshake. */
static struct http_client *shared_client(void)
{
    static struct http_client *client;

    return client != NULL ? client : (client = http_client_new(NULL, NULL));
}

static void stop(struct probe *probe)
{
    http_fetch_free(probe->state);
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

static void on_end(void *arg, const struct error *err)
{
    struct probe *probe = arg;

    if (err != NULL) {
        probe_fail_connection(probe, err->text);
        return;
    }
    int status = http_fetch_status(probe->state);
    const char *text = squeeze(http_fetch_body(probe->state));
    enum health result = status / 100 == 2             ? HEALTH_PASSING
                         : status == TOO_MANY_REQUESTS ? HEALTH_WARNING
                                                       : HEALTH_CRITICAL;

    probe_finish(probe, result, "%d%s%s", status, is_empty(text) ? "" : " ", text);
}

static const char *const *headers_of(struct probe *probe)
{
    static const char *const defaults[][2] = { { "User-Agent", "peerstream-health-check" },
                                               { "Accept", "text/plain, */*" } };
    const Stored__Probe *definition = probe->definition;
    const char **headers = ARENA_ARRAY(&probe->arena, const char *,
                                       2 * (definition->n_headers + ARRAY_LEN(defaults)) + 1);
    size_t count = 0;

    for (size_t i = 0; i < definition->n_headers; i++) {
        headers[count++] = definition->headers[i]->key;
        headers[count++] = definition->headers[i]->value;
    }
    for (size_t i = 0; i < ARRAY_LEN(defaults); i++) {
        size_t at = 0;

        while (at < count && strcasecmp(headers[at], defaults[i][0]) != 0)
            at += 2;
        if (at == count) {
            headers[count++] = defaults[i][0];
            headers[count++] = defaults[i][1];
        }
    }
    return headers;
}

void probe_start_http(struct probe *probe)
{
    const Stored__Probe *definition = probe->definition;
    const struct http_fetch_options options = {
        .method = is_empty(definition->method) ? "GET" : definition->method,
        .url = definition->target,
        .headers = headers_of(probe),
        .body = bytes_of_string(definition->body),
        .max_redirects = definition->disable_redirects ? 0 : MAX_REDIRECTS,
        .server_name = definition->tls_server_name,
        .skip_verify = definition->tls_skip_verify,
        .own_connection = true,
        /* It is shared among the host's addresses. The probe's own ends first. */
        .timeout_ms = probe_timeout(probe) + SECOND / 10,
        .max_body = PROBE_MAX_OUTPUT,
        .cut_body = true,
        .on_end = on_end,
        .arg = probe,
    };
    struct error unused; /* The fetch reports it. */
    char *url = http_url_public(definition->target, &unused);

    probe->label = arena_printf(&probe->arena, "HTTP %s %s", options.method, url ? url : "");
    probe->state = http_fetch_start(shared_client(), &options);
    probe->stop = stop;
    free(url);
}
