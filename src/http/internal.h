/* What the server's own files share. Routes need none of it. */
#pragma once

#include <stdio.h>

#include "api/routes.h"
#include "base/map.h"
#include "http/target.h"

struct bufferevent;
struct evhttp_request;

#define USUAL_MAX_BODY (4 * MIB)
#define SMALL_BODY (64 * KIB) /* One up to this size needs no token, nor room in the budget. */
#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"

enum http_status {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_TIMEOUT = 408,
    STATUS_CONFLICT = 409,
    STATUS_BODY_TOO_LARGE = 413,
    STATUS_TOO_MANY = 429,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_INTERNAL = 500,
    STATUS_UNAVAILABLE = 503,
};

/* A reply that refuses a request. */
struct refusal {
    enum http_status status;
    struct error err;
};

/* False, like failure(). */
#define refuse(refusal, code, ...)                                                                 \
    ((refusal)->status = (code), failure(&(refusal)->err, ERR_INVALID, __VA_ARGS__))

struct http_server {
    struct http_options options;
    struct api api;
    struct evhttp *evhttp;
    struct evconnlistener *listener;
    struct timer *resume_accepting;
    struct connections *connections;
    struct parking *parking;
    uint64_t replies[STATUS_UNAVAILABLE / 100 + 1]; /* By the first digit of their status. */
};

struct request {
    struct api api;
    /* All three are NULL once the client has gone. */
    struct http_server *server;
    struct connection *connection;
    struct evhttp_request *ev;

    struct arena arena;
    const char *method;
    struct target target;
    const char *arguments[2];
    struct evbuffer *body;
    json_t *json;
    struct filter *filter;
    struct parked *parked;
    struct sliced_work *work;
};

/* Returned by value, so that `pointer_key(p).text` can be a map's key. */
struct pointer_key {
    char text[24];
};

static inline struct pointer_key pointer_key(const void *pointer)
{
    struct pointer_key key;

    snprintf(key.text, sizeof(key.text), "%p", pointer);
    return key;
}

/* request.c */
NEVER_NULL struct request *request_new(struct http_server *server, struct connection *connection,
                                       struct evhttp_request *ev);
const char *request_header(const struct request *request, const char *name);
void request_reply_refusal(struct request *request, const struct refusal *refusal);
/* Its connection is closing. */
void request_orphan(struct request *request);

/* router.c */
void router_dispatch(struct request *request);
/* NULL if there is none. */
const struct route *router_find(const char *method, const char *path);
size_t route_max_body(const struct route *route);
bool refuse_large_body(struct refusal *refusal, size_t limit);

/* guard.c */
struct credentials {
    const char *token, *authorization; /* The two headers, or NULL. */
};

/* `route` may be NULL. */
MUST_USE bool guard_tokens(const struct http_server *server, const struct route *route,
                           const struct target *target, struct credentials credentials,
                           struct refusal *refusal);
MUST_USE bool guard_browsers(const struct http_server *server, const char *host, const char *origin,
                             struct refusal *refusal);
