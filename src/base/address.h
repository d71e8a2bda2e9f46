/* HOST:PORT, with an IPv6 address in brackets, and the sockets that listen on one. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/error.h"

struct address {
    char host[254]; /* A name or an IP address, without brackets. */
    uint16_t port;
};

/* Returned by value, so that `address_text(host, port).text` can be an argument. */
struct address_text {
    char text[264];
};

MUST_USE bool address_parse(const char *text, struct address *address, struct error *err);
struct address_text address_text(const char *host, unsigned port);
struct address_text address_of_socket(const struct sockaddr *socket_address);

/* None of these resolves a name, though "localhost" counts as loopback. */
bool host_is_ip(const char *host);
bool host_is_loopback(const char *host);
bool host_is_wildcard(const char *host);
/* The usual spelling of an IP address, or of "localhost". False for any other name. */
MUST_USE bool host_spell_ip(const char *host, char out[INET6_ADDRSTRLEN]);

/* A non-blocking socket bound to `text`, listening if `type` is SOCK_STREAM, or -1. May block to
 * resolve a name, so it is for start-up. */
MUST_USE int address_listen(const char *text, int type, struct error *err);
