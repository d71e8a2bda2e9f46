#include "base/network.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/text.h"

#define ADDRESS_BITS 128U
#define IPV4_BITS 32U

static const uint8_t ipv4_prefix[12] = { [10] = 0xff, [11] = 0xff };

static void map_ipv4(uint8_t out[16], const struct in_addr *address)
{
    memcpy(out, ipv4_prefix, sizeof(ipv4_prefix));
    memcpy(out + sizeof(ipv4_prefix), address, sizeof(*address));
}

static bool is_ipv4(const uint8_t address[16])
{
    return memcmp(address, ipv4_prefix, sizeof(ipv4_prefix)) == 0;
}

static bool bit_of(const uint8_t address[16], unsigned position)
{
    return (address[position / 8] & (0x80 >> position % 8)) != 0;
}

bool network_parse(const char *text, struct network *network, struct error *err)
{
    const char *slash = strchrnul(text, '/');
    char host[INET6_ADDRSTRLEN + 1];
    struct in_addr ipv4;

    snprintf(host, sizeof(host), "%.*s", (int)(slash - text), text);
    bool dotted = inet_pton(AF_INET, host, &ipv4) == 1;
    uint64_t most = dotted ? IPV4_BITS : ADDRESS_BITS, bits = most;

    if (dotted)
        map_ipv4(network->address, &ipv4);
    if ((!dotted && inet_pton(AF_INET6, host, network->address) != 1) ||
        (*slash != '\0' && !text_to_uint(slash + 1, most, &bits)))
        return failure(err, ERR_INVALID,
                       "\"%.80s\" is not a network; write it as in 10.1.0.0/16 or fd00::/8", text);

    network->prefix_bits = (unsigned)(ADDRESS_BITS - most + bits);
    for (unsigned position = network->prefix_bits; position < ADDRESS_BITS; position++) {
        if (bit_of(network->address, position))
            return failure(err, ERR_INVALID,
                           "%s has bits set past its prefix; give the network's first address, or "
                           "%s alone for that host",
                           text, host);
    }
    return true;
}

bool network_contains(const struct network *network, const struct sockaddr *address)
{
    uint8_t bytes[16];

    if (address->sa_family == AF_INET)
        map_ipv4(bytes, &((const struct sockaddr_in *)address)->sin_addr);
    else if (address->sa_family == AF_INET6)
        memcpy(bytes, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(bytes));
    else
        return false;
    for (unsigned position = 0; position < network->prefix_bits; position++) {
        if (bit_of(bytes, position) != bit_of(network->address, position))
            return false;
    }
    /* ::/0 is all of IPv6, and none of IPv4. */
    return is_ipv4(bytes) == is_ipv4(network->address);
}
