/* Every HTTP request that we make: libcurl on our loop. It speaks only HTTP/1.1, plain or over TLS
 * with the system's ciphers, and uses no proxy, whatever the environment says. Names are looked up
 * by our own resolver, and each of their addresses is tried. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "tls/identity.h"
#include "tls/roots.h"

/* Whom to trust, what to present, and the connections that are kept alive. */
struct http_client;

/* Takes both. NULL `roots` are the system's, and a NULL `identity` presents no certificate. */
NEVER_NULL struct http_client *http_client_new(struct tls_roots *roots,
                                               struct tls_identity *identity);
/* Once its fetches are freed. Accepts NULL. */
void http_client_free(struct http_client *client);

/* One request and its reply. */
struct http_fetch;

/* The callbacks come from the loop, never from within a call here, and may do anything, such as
 * free the fetch or start another. */
struct http_fetch_options {
    const char *method; /* In any letter case. NULL means GET. */
    const char *url;    /* May hold USER:PASSWORD@. */
    /* A name, its value, the next name and so on, up to NULL. May be NULL. */
    const char *const *headers;
    struct bytes body;

    /* With zero, a redirect is the reply. The headers are sent only to the origin of `url`. */
    unsigned max_redirects;
    const char *server_name; /* If not empty, what the certificate must be for. */
    bool skip_verify;
    bool own_connection; /* A new one, which is closed afterwards. */

    int64_t timeout_ms; /* For all of it, lookups and redirects included. Zero means none. */
    int64_t silence_ms; /* For no byte to move, either way. Zero means none. */
    size_t max_body;    /* A longer one is ERR_LIMIT. */
    bool cut_body;      /* Or else the reply ends well at `max_body` bytes. */

    /* If set, gets the body of a 2xx reply as it comes, and `max_body` bounds only others. The
     * first call comes with the headers, so it may have no bytes. */
    void (*on_data)(void *arg, struct bytes data);
    /* Called once, unless the fetch is freed first. `err` is NULL if a whole reply came, whatever
     * its status. It is ERR_DENIED for a server's certificate, and ERR_INVALID for the options. */
    void (*on_end)(void *arg, const struct error *err);
    void *arg;
};

/* All in `options` is copied. */
NEVER_NULL struct http_fetch *http_fetch_start(struct http_client *client,
                                               const struct http_fetch_options *options);
/* Abandons it at once, if it has not ended. Accepts NULL. */
void http_fetch_free(struct http_fetch *fetch);

/* For a reader that falls behind: no more is taken from the socket until it says so. */
void http_fetch_pause(struct http_fetch *fetch, bool paused);

/* These are for the callbacks, and afterwards. The status is zero until the headers have come. */
int http_fetch_status(const struct http_fetch *fetch);
/* NULL if there is none. Borrowed until the next call. */
const char *http_fetch_header(const struct http_fetch *fetch, const char *name);
/* The caller may change it, or take its contents. */
struct buffer *http_fetch_body(struct http_fetch *fetch);

/* The URL without its credentials and query, where a secret may be, for the caller to free. NULL if
 * it could not be fetched. The error does not quote it. */
MUST_USE char *http_url_public(const char *url, struct error *err);
/* As one segment of a path or one value of a query, for the caller to free. */
NEVER_NULL char *http_url_escape(const char *text);
