/* An HTTP/1.1 server that bounds what its clients can hold: connections, time and memory. */
#pragma once

#include "http/request.h"

struct tls_identity;

#define HTTP_SMALL_BODY (64 * KIB) /* One up to this size is never refused for its size. */

struct http_handler {
    /* Before a larger body is read, with a request that has only its head. Sets the most that the
     * body may hold, or refuses it. */
    bool (*admit_body)(void *arg, const struct request *request, size_t *limit,
                       struct http_refusal *refusal);
    /* Replies, now or later. */
    void (*serve)(void *arg, struct request *request);

    /* The rest are called only for a request that was given a context, and are passed that. */
    void (*add_headers)(void *context, int status); /* The reply's head is about to leave. */
    void (*client_lost)(void *context);             /* Before the reply, which is still owed. */
    void (*ended)(void *context);                   /* The request is about to be freed. */
};

struct http_server_options {
    const char *address;
    struct tls_identity *tls; /* Borrowed. NULL for plain HTTP. */
    size_t max_connections;   /* Lowered to three quarters of the open-file limit. */
    const struct http_handler *handler;
    void *arg;
};

struct http_figures {
    size_t connections, max_connections;
    size_t sliced_replies;
    size_t held_bytes;                              /* Of unanswered requests and unread replies. */
    uint64_t replies[STATUS_UNAVAILABLE / 100 + 1]; /* By the first digit of their status. */
};

struct http_server;

MUST_USE struct http_server *http_server_new(const struct http_server_options *options,
                                             struct error *err);
/* Closes every connection. Accepts NULL. */
void http_server_free(struct http_server *server);

int http_server_socket(const struct http_server *server); /* The listening one. */
struct http_figures http_server_figures(const struct http_server *server);

/* Makes room for others: cuts off the client that has taken none of its reply for the longest
 * time, if that is over a second. */
bool http_server_drop_stalled(struct http_server *server);
