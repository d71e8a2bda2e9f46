/* What the server's own files share. Handlers need none of it. */
#pragma once

#include "http/budget.h"
#include "http/head.h"
#include "http/server.h"

struct http_server {
    const struct http_handler *handler;
    void *arg;
    struct listen_port *port;
    struct http_engine *engine;
    struct reply_pump *pump;

    /* Those that wait for a request, and for their client to read. The longest wait is first. */
    struct http_connection *waiting, *sending;
    struct http_budget budget;
    struct http_figures figures;
};

/* It is its connection's until it is served, then the handler's, and its connection's again from
 * the call that replies. */
struct request {
    const struct http_handler *handler;
    void *context;
    /* All three are NULL once the client has gone. */
    struct http_server *server;
    struct http_connection *connection;
    struct http_socket *socket;
    bool is_handlers;

    struct arena arena;
    const char *client;
    struct http_head head;
    uint8_t *body;
    size_t body_len;
    struct sliced_work *gathering; /* Of a large body. */
    json_t *json;
    struct sliced_reply *sliced;
};

/* request.c */
void request_free(struct request *request);
/* Its connection is closing. */
void request_orphan(struct request *request);

/* reply.c */
bool reply_is_indented(const struct request *request, const char *content_type);
/* Adds the headers that every reply has. */
void reply_begin(struct request *request, int status, const char *content_type);
/* Takes `body`, which may be NULL. */
void reply_whole(struct request *request, int status, const char *content_type, struct blob *body);
