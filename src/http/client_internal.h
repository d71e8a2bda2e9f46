/* What the client's files share. */
#pragma once

#include <curl/curl.h>

#include "base/arena.h"
#include "http/client.h"

struct addrinfo;

/* What belongs to one URL. */
struct http_visit {
    struct lookup *lookup;
    CURL *transfer;
    CURLU *named_url; /* With the server's name for a host. */
    struct curl_slist *headers, *addresses, *route;
    char detail[CURL_ERROR_SIZE];
    size_t header_bytes;
    int status;
    const char *location; /* Of a redirect to follow. */
};

struct http_fetch {
    struct http_client *client;
    struct http_fetch_options options; /* What it points to is in the arena. */
    struct arena arena;
    CURLU *first_url, *url;
    unsigned redirects;
    struct http_visit visit;

    struct timer *report, *deadline, *silence;
    curl_off_t moved;
    struct buffer body, unreported;
    bool has_news; /* For on_data. */
    bool paused, ended;
    struct error err; /* Of kind zero if all went well. */
};

/* Starts the transfer, whose CURLOPT_PRIVATE is its fetch, with the client's TLS settings. */
void http_client_attach(struct http_client *client, CURL *transfer);
/* Accepts a transfer that is not attached. Not from libcurl's callbacks. */
void http_client_detach(struct http_client *client, CURL *transfer);
/* The client's report that a transfer is over. */
void http_fetch_transferred(struct http_fetch *fetch, CURLcode result);

/* For the present URL's host, if that is a name. Before the transfer is prepared. */
void http_transfer_set_addresses(struct http_fetch *fetch, const struct addrinfo *found);
/* Makes the visit's transfer, but for its callbacks. */
MUST_USE bool http_transfer_prepare(struct http_fetch *fetch, struct error *err);
void http_transfer_explain(const struct http_fetch *fetch, CURLcode result, struct error *err);

/* With a `base`, `text` may be relative to it. NULL unless the result is for http or https. */
MUST_USE CURLU *http_url_parse(const char *text, CURLU *base, struct error *err);

/* Returned by value. An IPv6 host has its brackets. */
struct http_origin {
    bool tls;
    char host[256], port[6];
};

struct http_origin http_url_origin(CURLU *url);
bool http_url_same_origin(CURLU *a, CURLU *b);
