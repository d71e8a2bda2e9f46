/* What client.c (libcurl on the loop), client_fetch.c and client_url.c share. */
#pragma once

#include <curl/curl.h>

#include "http/client.h"

/* Starts the transfer, whose CURLOPT_PRIVATE is its fetch, with the client's TLS settings. */
void http_client_attach(struct http_client *client, CURL *transfer);
/* Accepts a transfer that is not attached. Not from libcurl's callbacks. */
void http_client_detach(struct http_client *client, CURL *transfer);
/* The client's report that a transfer is over. */
void http_fetch_transferred(struct http_fetch *fetch, CURLcode result);

/* With a `base`, `text` may be relative to it. NULL unless the result is for http or https. */
MUST_USE CURLU *http_url_parse(const char *text, CURLU *base, struct error *err);

/* Returned by value. An IPv6 host has its brackets. */
struct http_origin {
    bool tls;
    char host[256], port[6];
};

struct http_origin http_url_origin(CURLU *url);
bool http_url_same_origin(CURLU *a, CURLU *b);
