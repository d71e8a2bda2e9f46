/* A range of IP addresses, written as in 10.1.0.0/16 or fd00::/8. A bare address is a range of one.
 */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

/* IPv4 is kept as ::ffff:A.B.C.D, so that neither spelling of an address slips past a range. */
struct network {
    uint8_t address[16];
    unsigned prefix_bits;
};

MUST_USE bool network_parse(const char *text, struct network *network, struct error *err);
bool network_contains(const struct network *network, const struct sockaddr *address);
