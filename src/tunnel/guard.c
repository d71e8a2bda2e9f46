#include "tunnel/guard.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <utlist.h>

#define IPV4_AT 12

struct own_socket {
    struct own_socket *next; /* With the same port. */
    int fd;
    struct tcp_end bound;
    const char *what;
};

struct port_key {
    char text[8];
};

static const uint8_t ipv4_prefix[IPV4_AT] = { [10] = 0xff, [11] = 0xff };

struct tcp_end tcp_end_of(const struct sockaddr *address)
{
    struct tcp_end end = { 0 };

    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
        memcpy(end.ip, ipv4_prefix, IPV4_AT);
        memcpy(end.ip + IPV4_AT, &ipv4->sin_addr, sizeof(ipv4->sin_addr));
        memcpy(end.port, &ipv4->sin_port, sizeof(end.port));
    } else if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)address;
        memcpy(end.ip, &ipv6->sin6_addr, sizeof(end.ip));
        memcpy(end.port, &ipv6->sin6_port, sizeof(end.port));
    }
    return end;
}

struct tcp_end tcp_end_local(int fd)
{
    struct sockaddr_storage address = { 0 };

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
    return tcp_end_of((struct sockaddr *)&address);
}

struct tcp_end tcp_end_remote(int fd)
{
    struct sockaddr_storage address = { 0 };

    getpeername(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
    return tcp_end_of((struct sockaddr *)&address);
}

bool tcp_end_is_ipv4(const struct tcp_end *end)
{
    return memcmp(end->ip, ipv4_prefix, IPV4_AT) == 0;
}

static bool is_wildcard(const struct tcp_end *end)
{
    static const uint8_t zeros[sizeof(end->ip)];
    size_t from = tcp_end_is_ipv4(end) ? IPV4_AT : 0;

    return memcmp(end->ip + from, zeros, sizeof(zeros) - from) == 0;
}

/* Where clouds hand out their machines' credentials: 169.254.0.0/16, fe80::/10, and AWS's
 * fd00:ec2::/32, which serves as link-local there. */
static bool is_link_local(const struct tcp_end *end)
{
    if (tcp_end_is_ipv4(end))
        return end->ip[IPV4_AT] == 169 && end->ip[IPV4_AT + 1] == 254;
    return (end->ip[0] == 0xfe && (end->ip[1] & 0xc0) == 0x80) ||
           memcmp(end->ip, "\xfd\x00\x0e\xc2", 4) == 0;
}

/* In doubt, it is. */
static bool is_this_host(const struct tcp_end *end)
{
    struct ifaddrs *all;
    bool is_ours = false;

    if ((tcp_end_is_ipv4(end) && end->ip[IPV4_AT] == IN_LOOPBACKNET) || getifaddrs(&all) != 0)
        return true;
    for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next)
        is_ours |= each->ifa_addr != NULL &&
                   memcmp(tcp_end_of(each->ifa_addr).ip, end->ip, sizeof(end->ip)) == 0;
    freeifaddrs(all);
    return is_ours;
}

static struct port_key key_of(const struct tcp_end *end)
{
    struct port_key key;

    snprintf(key.text, sizeof(key.text), "%d", end->port[0] << 8 | end->port[1]);
    return key;
}

void guard_add(struct guard *guard, int fd, const char *what)
{
    struct own_socket *own = NEW(struct own_socket);

    *own = (struct own_socket){ .fd = fd, .bound = tcp_end_local(fd), .what = what };
    own->next = map_put(&guard->by_port, key_of(&own->bound).text, own);
}

void guard_remove(struct guard *guard, int fd)
{
    struct tcp_end bound = tcp_end_local(fd);
    struct own_socket *own, *next;

    LL_FOREACH_SAFE(map_remove(&guard->by_port, key_of(&bound).text), own, next) {
        if (own->fd == fd)
            free(own);
        else
            own->next = map_put(&guard->by_port, key_of(&bound).text, own);
    }
}

/* Connecting to a wildcard reaches loopback. */
static bool would_reach(const struct tcp_end *target, const struct tcp_end *bound)
{
    return memcmp(target->ip, bound->ip, sizeof(target->ip)) == 0 || is_wildcard(target) ||
           (is_wildcard(bound) && is_this_host(target));
}

bool guard_allows(const struct guard *guard, const struct sockaddr *target, struct error *err)
{
    struct tcp_end end = tcp_end_of(target);
    const struct own_socket *own;

    if (is_link_local(&end))
        return failure(err, ERR_DENIED, "a tunnel never leads to a link-local address");
    LL_FOREACH(map_get(&guard->by_port, key_of(&end).text), own) {
        if (would_reach(&end, &own->bound))
            return failure(err, ERR_DENIED,
                           "that is %s of the exporting gateway, where a tunnel never leads",
                           own->what);
    }
    return true;
}

static void free_list(void *list)
{
    struct own_socket *own, *next;

    LL_FOREACH_SAFE(list, own, next)
        free(own);
}

void guard_fini(struct guard *guard)
{
    map_fini(&guard->by_port, free_list);
}
