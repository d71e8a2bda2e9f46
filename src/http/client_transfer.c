/* What libcurl is told about one URL of a fetch, and what its failures mean. */
#include <netdb.h>
#include <strings.h>

#include "base/address.h"
#include "http/client_internal.h"
#include "tls/foreign.h"

static void append(struct curl_slist **list, const char *line)
{
    *list = allocated(curl_slist_append(*list, line));
}

static bool sends_own_headers(const struct http_fetch *fetch)
{
    /* They may hold credentials, which a redirect must not carry to another server. */
    return http_url_same_origin(fetch->url, fetch->first_url);
}

static void add_default(struct http_fetch *fetch, const char *name, const char *value)
{
    for (const char *const *own = fetch->options.headers; *own != NULL; own += 2)
        if (strcasecmp(*own, name) == 0 && sends_own_headers(fetch))
            return;
    append(&fetch->visit.headers, arena_printf(&fetch->arena, "%s:%s", name, value));
}

/* To libcurl, "Name:" means not to send its own, and "Name;" to send an empty one. */
static void add_headers(struct http_fetch *fetch)
{
    const char *const *own = fetch->options.headers;

    for (; *own != NULL && sends_own_headers(fetch); own += 2)
        append(&fetch->visit.headers, arena_printf(&fetch->arena, "%s%s%s", own[0],
                                                   is_empty(own[1]) ? ";" : ": ", own[1]));
    add_default(fetch, "Content-Type", "");
    add_default(fetch, "Expect", "");
    if (fetch->options.own_connection)
        add_default(fetch, "Connection", " close");
}

/* libcurl verifies the URL's host. So the name goes there, with a route to the real host. */
static CURLU *named_url(struct http_fetch *fetch, const struct http_origin *origin)
{
    const char *name = fetch->options.server_name;
    struct http_visit *visit = &fetch->visit;
    const char *authority = arena_printf(&fetch->arena, "%s:%s", origin->host, origin->port);

    if (strchr(name, ':') != NULL)
        name = arena_printf(&fetch->arena, "[%s]", name);
    visit->named_url = allocated(curl_url_dup(fetch->url));
    if (curl_url_set(visit->named_url, CURLUPART_HOST, name, 0) != CURLUE_OK)
        return NULL;
    append(&visit->route, arena_printf(&fetch->arena, "::%s", authority));
    add_default(
        fetch, "Host",
        arena_printf(&fetch->arena, " %s", streq(origin->port, "443") ? origin->host : authority));
    return visit->named_url;
}

static void set_method(CURL *transfer, const char *method, struct bytes body)
{
    if (streq(method, "HEAD")) {
        curl_easy_setopt(transfer, CURLOPT_NOBODY, 1L);
        return;
    }
    if (body.len > 0 || streq(method, "POST") || streq(method, "PUT") || streq(method, "PATCH")) {
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, body.len > 0 ? (const char *)body.data : "");
    }
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, method);
}

void http_transfer_set_addresses(struct http_fetch *fetch, const struct addrinfo *found)
{
    struct http_origin origin = http_url_origin(fetch->url);
    struct buffer entry = { 0 };

    /* The plus lets libcurl forget the entry in time. */
    buffer_printf(&entry, "+%s:%s", origin.host, origin.port);
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        struct address_text address = address_of_socket(each->ai_addr);
        int without_port = (int)(strrchr(address.text, ':') - address.text);

        buffer_printf(&entry, "%c%.*s", each == found ? ':' : ',', without_port, address.text);
    }
    append(&fetch->visit.addresses, (const char *)entry.data);
    buffer_fini(&entry);
}

bool http_transfer_prepare(struct http_fetch *fetch, struct error *err)
{
    const struct http_fetch_options *options = &fetch->options;
    struct http_visit *visit = &fetch->visit;
    struct http_origin origin = http_url_origin(fetch->url);
    CURL *transfer = visit->transfer = allocated(curl_easy_init());
    CURLU *url =
        origin.tls && !is_empty(options->server_name) ? named_url(fetch, &origin) : fetch->url;

    if (url == NULL)
        return failure(err, ERR_INVALID, "\"%.80s\" cannot be the name of a TLS server",
                       options->server_name);
    add_headers(fetch);
    set_method(transfer, options->method, options->body);
    curl_easy_setopt(transfer, CURLOPT_CURLU, url);
    curl_easy_setopt(transfer, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_USERAGENT, "peerstream/" PEERSTREAM_VERSION);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, visit->headers);

    curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    curl_easy_setopt(transfer, CURLOPT_RESOLVE, visit->addresses);
    curl_easy_setopt(transfer, CURLOPT_CONNECT_TO, visit->route);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(transfer, CURLOPT_FRESH_CONNECT, (long)options->own_connection);
    curl_easy_setopt(transfer, CURLOPT_FORBID_REUSE, (long)options->own_connection);
    /* A resumed session would hide a certificate that has expired or changed. */
    curl_easy_setopt(transfer, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(transfer, CURLOPT_SSL_VERIFYPEER, (long)!options->skip_verify);
    curl_easy_setopt(transfer, CURLOPT_SSL_VERIFYHOST, options->skip_verify ? 0L : 2L);
    /* It shares this time out among the host's addresses, so that a silent one is passed over. */
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)(options->timeout_ms > 0 ? options->timeout_ms : options->silence_ms));
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, visit->detail);
    return true;
}

static void explain_refusal(const struct http_fetch *fetch, struct error *err)
{
    const char *name = fetch->options.server_name;
    long verdict = 0;

    /* libcurl leaves the verdict at 1, "unspecified", when its own check of the name fails. */
    curl_easy_getinfo(fetch->visit.transfer, CURLINFO_SSL_VERIFYRESULT, &verdict);
    if (verdict > 1)
        tls_foreign_explain(verdict, err);
    else
        error_set(err, ERR_DENIED,
                  "the certificate has the wrong name: it is not for %s; check the address",
                  is_empty(name) ? http_url_origin(fetch->url).host : name);
}

void http_transfer_explain(const struct http_fetch *fetch, CURLcode result, struct error *err)
{
    const struct http_visit *visit = &fetch->visit;
    const char *detail = is_empty(visit->detail) ? curl_easy_strerror(result) : visit->detail;
    long cause = 0;

    curl_easy_getinfo(visit->transfer, CURLINFO_OS_ERRNO, &cause);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        explain_refusal(fetch, err);
    else if (result == CURLE_COULDNT_CONNECT)
        error_set(err, ERR_UNAVAILABLE, "cannot connect: %s",
                  cause != 0 ? strerror((int)cause) : detail);
    else if (result == CURLE_OPERATION_TIMEDOUT)
        error_set(err, ERR_UNAVAILABLE, "timed out while connecting");
    else if (result == CURLE_SSL_CONNECT_ERROR)
        error_set(err, ERR_UNAVAILABLE, "TLS failed (%s); check that the port is for TLS", detail);
    else if (result == CURLE_OK || result == CURLE_GOT_NOTHING || result == CURLE_PARTIAL_FILE)
        error_set(err, ERR_UNAVAILABLE, "the connection closed before a whole reply came");
    else if (result == CURLE_SEND_ERROR || (result == CURLE_RECV_ERROR && visit->status == 0) ||
             cause != 0)
        error_set(err, ERR_UNAVAILABLE, "the connection failed: %s", detail);
    else
        error_set(err, ERR_UNAVAILABLE, "the reply is not valid HTTP: %s", detail);
}
