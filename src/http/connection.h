/* One client's connection, and the bounds on its time and memory. libevent's server has none, and
 * does not notice a client leave while its request is being served. */
#pragma once

#include "http/engine.h"
#include "http/internal.h"

/* Their argument is the server. */
extern const struct engine_events connection_events;

/* Closes the one that has waited longest for a request, unless it is new or there is none. */
bool connections_evict(struct http_server *server);

/* With a reset, so that the client cannot take half a reply for a whole one. */
void connection_cut(struct http_connection *connection);

/* While it is watched, the connection closes if its client leaves, and `hurry` is called if the
 * client sends more. */
void connection_watch(struct http_connection *connection, void (*hurry)(void *arg), void *arg);
void connection_unwatch(struct http_connection *connection);

/* Counts `len` more bytes as held by the present request. False if it is no longer a small one and
 * others have used up the budget. */
MUST_USE bool connection_charge(struct http_connection *connection, size_t len,
                                struct http_refusal *refusal);
/* Whether the budget has room for this body. The last one may overdraw it. */
MUST_USE bool connection_admits(struct http_connection *connection, const struct blob *body,
                                struct http_refusal *refusal);
/* A reply's body, or a part of it, is about to be sent. It may be NULL. */
void connection_sending(struct http_connection *connection, struct blob *body);
