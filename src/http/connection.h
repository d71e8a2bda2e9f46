/* Bounds what clients can hold: connections, time and memory. libevent's server bounds none of
 * them, and does not notice a client leave while its request is being served. */
#pragma once

#include "http/internal.h"

struct connections;
struct connection;

NEVER_NULL struct connections *connections_new(struct http_server *server);
/* After evhttp_free(). */
void connections_free(struct connections *all);

size_t connections_count(const struct connections *all);
size_t connections_limit(const struct connections *all);
/* Closes the one that has waited longest for a request, unless it is new or there is none. */
bool connections_evict(struct connections *all);

/* libevent is about to serve a new socket through `stream`. */
void connections_add(struct connections *all, struct bufferevent *stream);
/* libevent has read a whole request. */
void connections_serve(struct connections *all, struct evhttp_request *ev);

/* While it is watched, the connection closes if its client leaves, and `hurry` is called if the
 * client sends more. */
void connection_watch(struct connection *connection, void (*hurry)(void *arg), void *arg);
void connection_unwatch(struct connection *connection);

/* Counts `len` more bytes as held by the present request, until its reply. False if it is no longer
 * a small one and others have used up the budget. */
MUST_USE bool connection_charge(struct connection *connection, size_t len, struct refusal *refusal);
/* Whether unsent replies and unfinished requests leave room for this body. */
bool connection_has_room(const struct connection *connection, const struct blob *body);
/* The reply is about to be sent. `body` may be NULL. */
void connection_replying(struct connection *connection, struct evhttp_request *ev,
                         struct blob *body);
