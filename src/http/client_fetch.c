/* A fetch is a lookup and a transfer for each URL that it visits. It follows redirects itself,
 * since libcurl would look their names up on threads of its own, without bound, and wait for those
 * when a transfer is abandoned. libcurl's callbacks only take note; the user hears from report().
 */
#include <ctype.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "http/client_internal.h"
#include "net/lookup.h"

#define MAX_HEADERS (64 * KIB) /* With those of 1xx replies. */
#define TOKEN_CHARACTERS                                                                           \
    "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static void leave(struct http_fetch *fetch)
{
    struct http_visit *visit = &fetch->visit;

    lookup_free(visit->lookup);
    if (visit->transfer != NULL)
        http_client_detach(fetch->client, visit->transfer);
    curl_easy_cleanup(visit->transfer);
    curl_url_cleanup(visit->named_url);
    curl_slist_free_all(visit->headers);
    curl_slist_free_all(visit->addresses);
    curl_slist_free_all(visit->route);
    *visit = (struct http_visit){ 0 };
}

void http_fetch_free(struct http_fetch *fetch)
{
    if (fetch == NULL)
        return;
    leave(fetch);
    curl_url_cleanup(fetch->first_url);
    curl_url_cleanup(fetch->url);
    timer_free(fetch->report);
    timer_free(fetch->deadline);
    timer_free(fetch->silence);
    buffer_fini(&fetch->body);
    buffer_fini(&fetch->unreported);
    arena_fini(&fetch->arena);
    free(fetch);
}

static void report(void *arg)
{
    struct http_fetch *fetch = arg;
    struct buffer data = fetch->unreported;
    struct error err = fetch->err;

    if (!fetch->has_news) {
        fetch->options.on_end(fetch->options.arg, err.kind != 0 ? &err : NULL);
        return;
    }
    fetch->unreported = (struct buffer){ 0 };
    fetch->has_news = false;
    if (fetch->ended)
        timer_defer(fetch->report);
    fetch->options.on_data(fetch->options.arg, buffer_bytes(&data));
    buffer_fini(&data);
}

/* With fetch->err as it stands. The transfer is kept, for its headers. */
static void end(struct http_fetch *fetch)
{
    lookup_free(fetch->visit.lookup);
    fetch->visit.lookup = NULL;
    if (fetch->visit.transfer != NULL)
        http_client_detach(fetch->client, fetch->visit.transfer);
    fetch->ended = true;
    timer_stop(fetch->deadline);
    timer_stop(fetch->silence);
    timer_defer(fetch->report);
}

static void time_out(struct http_fetch *fetch, int64_t limit_ms)
{
    error_set(&fetch->err, ERR_UNAVAILABLE, "timed out after %s%s", duration_text(limit_ms).text,
              fetch->visit.transfer == NULL ? " while resolving the name" : "");
    end(fetch);
}

static void on_deadline(void *arg)
{
    struct http_fetch *fetch = arg;

    time_out(fetch, fetch->options.timeout_ms);
}

static void on_silence(void *arg)
{
    struct http_fetch *fetch = arg;

    time_out(fetch, fetch->options.silence_ms);
}

static int on_progress(void *arg, curl_off_t to_receive UNUSED, curl_off_t received,
                       curl_off_t to_send UNUSED, curl_off_t sent)
{
    struct http_fetch *fetch = arg;

    if (received + sent != fetch->moved)
        timer_start(fetch->silence, fetch->options.silence_ms);
    fetch->moved = received + sent;
    return 0;
}

/* Whether the body goes to on_data, which will then be called. */
static bool announce(struct http_fetch *fetch)
{
    if (fetch->options.on_data == NULL || fetch->visit.status / 100 != 2)
        return false;
    fetch->has_news = true;
    timer_defer(fetch->report);
    return true;
}

/* Here and in on_body(), any result but `len` ends the transfer. */
static size_t on_header(char *line, size_t one UNUSED, size_t len, void *arg)
{
    struct http_fetch *fetch = arg;
    struct http_visit *visit = &fetch->visit;
    long status = 0;

    visit->header_bytes += len;
    if (visit->header_bytes > MAX_HEADERS) {
        error_set(&fetch->err, ERR_LIMIT, "the reply's headers are too long");
        return 0;
    }
    curl_easy_getinfo(visit->transfer, CURLINFO_RESPONSE_CODE, &status);
    if ((line[0] != '\r' && line[0] != '\n') || status < 200)
        return len;

    const char *location = http_fetch_header(fetch, "Location");
    visit->status = (int)status;
    announce(fetch);
    if (status / 100 != 3 || location == NULL || fetch->options.max_redirects == 0)
        return len;
    visit->location = arena_strdup(&fetch->arena, location);
    return 0;
}

static bool is_cut(const struct http_fetch *fetch)
{
    return fetch->options.cut_body && fetch->body.len == fetch->options.max_body;
}

static size_t on_body(char *data, size_t one UNUSED, size_t len, void *arg)
{
    struct http_fetch *fetch = arg;
    size_t room = fetch->options.max_body - fetch->body.len;

    if (len == 0)
        return 0;
    if (announce(fetch)) {
        buffer_append(&fetch->unreported, data, len);
        return len;
    }
    buffer_append(&fetch->body, data, MIN(len, room));
    if (len > room && !fetch->options.cut_body)
        error_set(&fetch->err, ERR_LIMIT, "the reply is longer than %zu bytes",
                  fetch->options.max_body);
    return len > room || is_cut(fetch) ? 0 : len;
}

static void start_transfer(struct http_fetch *fetch)
{
    if (!http_transfer_prepare(fetch, &fetch->err)) {
        end(fetch);
        return;
    }

    CURL *transfer = fetch->visit.transfer;
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, fetch);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, fetch);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, fetch);
    curl_easy_setopt(transfer, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(transfer, CURLOPT_XFERINFODATA, fetch);
    curl_easy_setopt(transfer, CURLOPT_NOPROGRESS, (long)(fetch->options.silence_ms == 0));
    http_client_attach(fetch->client, transfer);
}

static void on_found(void *arg, const struct addrinfo *found, const struct error *err)
{
    struct http_fetch *fetch = arg;

    if (err != NULL) {
        fetch->err = *err;
        end(fetch);
        return;
    }
    http_transfer_set_addresses(fetch, found);
    start_transfer(fetch);
}

static void visit_url(struct http_fetch *fetch)
{
    struct http_origin origin = http_url_origin(fetch->url);

    if (origin.host[0] == '[' || host_is_ip(origin.host))
        start_transfer(fetch);
    else
        fetch->visit.lookup = lookup_start(origin.host, 0, on_found, fetch);
}

static bool follow_redirect(struct http_fetch *fetch, struct error *err)
{
    struct http_fetch_options *options = &fetch->options;
    int status = fetch->visit.status;

    if (++fetch->redirects > options->max_redirects)
        return failure(err, ERR_LIMIT, "more than %u redirects", options->max_redirects);

    CURLU *next = http_url_parse(fetch->visit.location, fetch->url, err);
    if (next == NULL)
        return failure_in(err, "cannot follow a redirect");
    if (status != 307 && status != 308 && !streq(options->method, "HEAD")) {
        options->method = "GET";
        options->body.len = 0;
    }
    leave(fetch);
    curl_url_cleanup(fetch->url);
    fetch->url = next;
    visit_url(fetch);
    return true;
}

void http_fetch_transferred(struct http_fetch *fetch, CURLcode result)
{
    const struct http_visit *visit = &fetch->visit;
    bool is_whole = visit->status != 0 && (result == CURLE_OK || is_cut(fetch));

    if (visit->location != NULL && follow_redirect(fetch, &fetch->err))
        return;
    if (!is_whole && fetch->err.kind == 0)
        http_transfer_explain(fetch, result, &fetch->err);
    end(fetch);
}

static bool is_token(const char *text)
{
    return !is_empty(text) && text[strspn(text, TOKEN_CHARACTERS)] == '\0';
}

/* Makes the options our own. */
static bool adopt_options(struct http_fetch *fetch, struct error *err)
{
    struct http_fetch_options *options = &fetch->options;
    struct arena *arena = &fetch->arena;
    char *method = arena_strdup(arena, is_empty(options->method) ? "GET" : options->method);
    size_t count = 0;

    if (!is_token(method))
        return failure(err, ERR_INVALID, "\"%.40s\" is not an HTTP method", method);
    for (char *c = method; *c != '\0'; c++)
        *c = (char)toupper(*c);
    options->method = method;

    while (options->headers != NULL && options->headers[count] != NULL)
        count += 2;
    const char **headers = ARENA_ARRAY(arena, const char *, count + 1);
    for (size_t i = 0; i < count; i += 2) {
        headers[i] = arena_strdup(arena, options->headers[i]);
        headers[i + 1] = arena_strdup(arena, options->headers[i + 1]);
        if (!is_token(headers[i]) || strpbrk(headers[i + 1], "\r\n") != NULL)
            return failure(err, ERR_INVALID, "the header \"%.40s\" cannot be sent", headers[i]);
    }
    options->headers = headers;

    if (options->body.len > 0)
        options->body.data = arena_copy(arena, options->body.data, options->body.len);
    if (options->server_name != NULL)
        options->server_name = arena_strdup(arena, options->server_name);
    fetch->first_url = http_url_parse(options->url, NULL, err);
    options->url = NULL;
    return fetch->first_url != NULL;
}

struct http_fetch *http_fetch_start(struct http_client *client,
                                    const struct http_fetch_options *options)
{
    struct http_fetch *fetch = NEW(struct http_fetch);

    fetch->client = client;
    fetch->options = *options;
    fetch->report = timer_new(report, fetch);
    fetch->deadline = timer_new(on_deadline, fetch);
    fetch->silence = timer_new(on_silence, fetch);
    if (options->timeout_ms > 0)
        timer_start(fetch->deadline, options->timeout_ms);
    if (options->silence_ms > 0)
        timer_start(fetch->silence, options->silence_ms);
    if (adopt_options(fetch, &fetch->err)) {
        fetch->url = allocated(curl_url_dup(fetch->first_url));
        visit_url(fetch);
    } else {
        end(fetch);
    }
    return fetch;
}

void http_fetch_pause(struct http_fetch *fetch, bool paused)
{
    if (fetch->ended || fetch->visit.status == 0 || fetch->paused == paused)
        return;
    fetch->paused = paused;
    if (curl_easy_pause(fetch->visit.transfer, paused ? CURLPAUSE_RECV : CURLPAUSE_CONT) !=
        CURLE_OK)
        http_fetch_transferred(fetch, CURLE_RECV_ERROR);
}

int http_fetch_status(const struct http_fetch *fetch)
{
    return fetch->visit.status;
}

const char *http_fetch_header(const struct http_fetch *fetch, const char *name)
{
    CURL *transfer = fetch->visit.transfer;
    struct curl_header *header;

    if (transfer == NULL ||
        curl_easy_header(transfer, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return NULL;
    return header->value;
}

struct buffer *http_fetch_body(struct http_fetch *fetch)
{
    return &fetch->body;
}
