/* Listening TCP sockets, which all follow one rule: a client for whom there is no room takes the
 * place of a connection that has overstayed, or else waits in the kernel's queue while the port
 * pauses. There is no room if the port is full, or if only the reserve of descriptors is left that
 * is kept for the store, the HTTP API and our own dials. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

struct evconnlistener;
struct listen_port;

/* None of these may close the port. The last two may be NULL. */
struct listen_handler {
    /* Takes the socket, which is non-blocking and has TCP_NODELAY. */
    void (*accepted)(void *arg, int fd, const struct sockaddr *client);
    bool (*is_full)(void *arg);
    /* Closes a connection that has overstayed, if there is one. */
    bool (*evict)(void *arg);
};

/* Blocks to resolve a name, so after start-up give it an IP address. */
MUST_USE struct listen_port *listen_open(const char *address, const struct listen_handler *handler,
                                         void *arg, struct error *err);
void listen_close(struct listen_port *port); /* Accepts NULL. */

/* For options, which accepted sockets inherit. */
int listen_socket(const struct listen_port *port);

/* Whether this descriptor is one of the reserve, which nothing that a peer asks for should keep. */
bool listen_is_reserved(int fd);

/* For evhttp_bind_listener(), since evhttp takes no socket that it did not accept. Such a port may
 * use the reserve, and only its `evict` is called. Free the evhttp just before closing the port. */
NEVER_NULL struct evconnlistener *listen_lend(struct listen_port *port);
