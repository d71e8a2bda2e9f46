#include "base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

static bool is_host_name(const char *host)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789-_.";

    return host[0] != '\0' && host[strspn(host, allowed)] == '\0';
}

bool address_parse(const char *text, struct address *address, struct error *err)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;

    if (colon == NULL || !text_to_uint(colon + 1, UINT16_MAX, &port) || port == 0)
        return failure(err, ERR_INVALID, "\"%.80s\" is not HOST:PORT with a port from 1 to 65535",
                       text);

    size_t len = (size_t)(colon - text);
    bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';
    size_t margin = bracketed ? 1 : 0;
    snprintf(address->host, sizeof(address->host), "%.*s", (int)(len - 2 * margin), text + margin);
    address->port = (uint16_t)port;
    if (len >= sizeof(address->host) || !(bracketed ? host_is_ip : is_host_name)(address->host))
        return failure(err, ERR_INVALID,
                       "\"%.80s\" has no valid host; write NAME:PORT, 0.0.0.0:PORT or [::1]:PORT",
                       text);
    return true;
}

struct address_text address_text(const char *host, unsigned port)
{
    struct address_text out;

    snprintf(out.text, sizeof(out.text), strchr(host, ':') ? "[%.253s]:%u" : "%.253s:%u", host,
             port & UINT16_MAX);
    return out;
}

struct address_text address_of_socket(const struct sockaddr *socket_address)
{
    char host[INET6_ADDRSTRLEN] = "unknown";
    unsigned port = 0;

    if (socket_address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)socket_address;

        inet_ntop(AF_INET, &v4->sin_addr, host, sizeof(host));
        port = ntohs(v4->sin_port);
    } else if (socket_address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)socket_address;

        inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof(host));
        port = ntohs(v6->sin6_port);
    }
    return address_text(host, port);
}

bool host_is_ip(const char *host)
{
    struct in6_addr ip;

    return inet_pton(AF_INET, host, &ip) == 1 || inet_pton(AF_INET6, host, &ip) == 1;
}

bool host_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;

    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0;
}

bool host_is_wildcard(const char *host)
{
    struct in6_addr v6;

    return streq(host, "0.0.0.0") ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6));
}

bool host_spell_ip(const char *host, char out[INET6_ADDRSTRLEN])
{
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    struct in6_addr ip;

    return inet_pton(family, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, &ip) == 1 &&
           inet_ntop(family, &ip, out, INET6_ADDRSTRLEN) != NULL;
}

/* -1 with errno set on failure. */
static int bind_socket(const struct addrinfo *info)
{
    const int on = 1;
    int fd = socket(info->ai_family, info->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool stream = info->ai_socktype == SOCK_STREAM;

    if (fd < 0)
        return -1;
    if (stream)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    /* The kernel cuts the backlog to net.core.somaxconn. */
    if (bind(fd, info->ai_addr, info->ai_addrlen) == 0 && (!stream || listen(fd, UINT16_MAX) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int address_listen(const char *text, int type, struct error *err)
{
    const struct addrinfo hints = { .ai_socktype = type, .ai_flags = AI_NUMERICSERV };
    struct address address;
    struct addrinfo *found;

    if (!address_parse(text, &address, err))
        return -1;
    int unresolved = getaddrinfo(address.host, strrchr(text, ':') + 1, &hints, &found);
    if (unresolved != 0) {
        error_set(err, ERR_INVALID, "cannot listen on %s: %s", text, gai_strerror(unresolved));
        return -1;
    }
    int fd = bind_socket(found);
    if (fd < 0 && errno == EADDRINUSE)
        error_set(err, ERR_CONFLICT,
                  "%s is already in use; stop the program that holds it, or choose another port",
                  text);
    else if (fd < 0)
        error_set(err, ERR_INVALID, "cannot listen on %s: %s", text, strerror(errno));
    freeaddrinfo(found);
    return fd;
}
