/* The addresses that no flow is connected to, whatever the catalog says. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "base/map.h"

/* One end of a TCP connection, as the wire has it. IPv4 is mapped, so each has one spelling. */
struct tcp_end {
    uint8_t ip[16], port[2];
};

struct tcp_end tcp_end_of(const struct sockaddr *address);
/* Both are all zeros if the socket cannot say. */
struct tcp_end tcp_end_local(int fd);
struct tcp_end tcp_end_remote(int fd);
bool tcp_end_is_ipv4(const struct tcp_end *end);

/* Zeroed means that we have no sockets. */
struct guard {
    struct map by_port;
};

void guard_add(struct guard *guard, int fd, const char *what);
void guard_remove(struct guard *guard, int fd);
/* Fails with ERR_DENIED. It sends nothing. */
MUST_USE bool guard_allows(const struct guard *guard, const struct sockaddr *target,
                           struct error *err);
void guard_fini(struct guard *guard);
