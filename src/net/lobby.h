/* A listening socket, and the connections that wait to be let in. Waiting costs a descriptor and a
 * few hundred bytes, so a storm of clients can queue here while a bounded number are served. */
#pragma once

#include "base/error.h"

struct lobby;

struct lobby_handler {
    /* Whether another connection can be let in now. If not, it is asked again shortly. */
    bool (*has_room)(void *arg);
    /* Takes the socket of a client that has sent something. Hosts take turns. */
    void (*admit)(void *arg, int fd, const char *peer_address);
    /* Descriptors are short: closes a connection that has overstayed, if there is one. */
    bool (*evict)(void *arg);
};

MUST_USE struct lobby *lobby_new(const char *address, const struct lobby_handler *handler,
                                 void *arg, struct error *err);
int lobby_socket(const struct lobby *lobby); /* The listening one. */
/* There may be room now. */
void lobby_call_next(struct lobby *lobby);
void lobby_free(struct lobby *lobby); /* Accepts NULL. */
