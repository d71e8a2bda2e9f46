/* A client of a gateway's HTTP API, or of a Consul's, on one connection that is kept alive. */
#pragma once

#include "base/json.h"

struct client;

/* All are copied. */
struct client_options {
    const char *address;              /* HOST:PORT, http://HOST:PORT or https://HOST:PORT. */
    const char *token;                /* May be NULL. */
    const char *ca_file;              /* Implies https. If NULL, https trusts the system's roots. */
    const char *cert_file, *key_file; /* Both or neither: what to present. They imply https. */
};

typedef void client_data_fn(void *arg, struct bytes data);

struct client_request {
    const char *method, *path; /* The path includes its query; see client_escape(). */
    const json_t *body;        /* If NULL, `raw` is sent, which may be empty. */
    struct bytes raw;
    int64_t timeout_ms; /* Of silence. Zero means 30 s. */
    /* If set, gets the body of a 200 as it comes, and the reply's is left empty. */
    client_data_fn *on_data;
    void *data_arg;
};

struct client_reply {
    int status;     /* Zero if no answer came. */
    uint64_t index; /* X-Consul-Index, or zero. */
    struct buffer body;
    json_t *json; /* The body, if it is JSON by its Content-Type; otherwise NULL. */
};

/* `err` is NULL for status 200. Otherwise it holds the server's text and the kind that suits its
 * status, or ERR_UNAVAILABLE and why no answer came. Both are borrowed for the callback. */
typedef void client_done_fn(void *arg, struct client_reply *reply, const struct error *err);

/* Connects at the first request, and again whenever the connection was lost. */
MUST_USE struct client *client_new(const struct client_options *options, struct error *err);
/* Drops the requests that are open, without their callbacks. Not from within one. Accepts NULL. */
void client_free(struct client *client);

/* Requests go one at a time, in order; use several clients for more. `done` is called once, from
 * the loop, and may send more. */
void client_send(struct client *client, const struct client_request *request, client_done_fn *done,
                 void *arg);

/* Runs the loop until the answer is there, so not from within a callback. Fails as above. `reply`
 * may be NULL; otherwise it is filled, on failure too, and needs client_reply_fini(). */
MUST_USE bool client_call(struct client *client, const struct client_request *request,
                          struct client_reply *reply, struct error *err);
void client_reply_fini(struct client_reply *reply);

/* `text` as one segment of a path or one value of a query. */
NEVER_NULL char *client_escape(struct arena *arena, const char *text);
