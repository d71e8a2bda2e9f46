#include "dns/transport.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <unistd.h>
#include <utlist.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/turns.h"
#include "net/listen.h"

#define MAX_QUERY (4 * KIB)
#define MAX_CONNECTIONS 256
#define IDLE_TIMEOUT (10 * SECOND) /* From one whole query to the next. */
#define TURN_BUDGET_US 2000

struct dns_connection {
    struct dns_transport *transport;
    struct bufferevent *socket;
    struct timer *idle;
    struct dns_connection *prev, *next;
};

struct dns_transport {
    dns_respond_fn *respond;
    void *arg;
    struct event *udp;
    struct listen_port *tcp;
    struct dns_connection *connections; /* The longest idle first. */
    size_t connection_count;
};

/* A reply must leave from the address that was asked, which a socket bound to a wildcard knows only
 * from the query's packet info. Routing picks the interface. */
static void keep_source_address(struct msghdr *message)
{
    struct cmsghdr *info = CMSG_FIRSTHDR(message);

    if (info != NULL && info->cmsg_level == IPPROTO_IP && info->cmsg_type == IP_PKTINFO)
        ((struct in_pktinfo *)(void *)CMSG_DATA(info))->ipi_ifindex = 0;
}

static bool serve_datagram(const struct dns_transport *transport, int fd)
{
    uint8_t query[MAX_QUERY];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    struct sockaddr_storage client;
    struct iovec data = { query, sizeof(query) };
    struct msghdr message = {
        .msg_name = &client,
        .msg_namelen = sizeof(client),
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    struct buffer reply = { 0 };
    ssize_t len = recvmsg(fd, &message, 0);

    if (len < 0)
        return false;
    transport->respond(transport->arg, bytes_of(query, (size_t)len), false, &reply);
    data = (struct iovec){ reply.data, reply.len };
    keep_source_address(&message);
    if (reply.len > 0 && sendmsg(fd, &message, 0) < 0)
        log_throttled(LOG_LEVEL_DEBUG, "dropped a DNS reply: %s", strerror(errno));
    buffer_fini(&reply);
    return true;
}

static void on_datagrams(evutil_socket_t fd, short what UNUSED, void *arg)
{
    int64_t end = clock_now_us() + TURN_BUDGET_US;

    turn_note_work("DNS");
    while (serve_datagram(arg, fd) && clock_now_us() < end)
        continue;
}

static void close_connection(void *arg)
{
    struct dns_connection *connection = arg;
    struct dns_transport *transport = connection->transport;

    DL_DELETE(transport->connections, connection);
    transport->connection_count--;
    bufferevent_free(connection->socket);
    timer_free(connection->idle);
    free(connection);
}

static void answer_stream(struct dns_connection *connection, struct bytes query)
{
    struct dns_transport *transport = connection->transport;
    struct buffer reply = { 0 };

    transport->respond(transport->arg, query, true, &reply);
    if (reply.len == 0) {
        close_connection(connection);
        return;
    }
    uint16_t prefix = htons((uint16_t)reply.len);
    bufferevent_write(connection->socket, &prefix, sizeof(prefix));
    bufferevent_write(connection->socket, reply.data, reply.len);
    buffer_fini(&reply);
    evbuffer_drain(bufferevent_get_input(connection->socket), sizeof(prefix) + query.len);
    bufferevent_disable(connection->socket, EV_READ);
    timer_start(connection->idle, IDLE_TIMEOUT);
    DL_DELETE(transport->connections, connection);
    DL_APPEND(transport->connections, connection);
}

/* One query at a time, and the next only once the reply has left, so that a client that does not
 * read holds one reply and one that floods gets one answer a turn. */
static void serve_stream(struct bufferevent *socket, void *arg)
{
    struct dns_connection *connection = arg;
    struct evbuffer *input = bufferevent_get_input(socket);
    uint16_t prefix = 0;

    evbuffer_copyout(input, &prefix, sizeof(prefix));
    size_t len = ntohs(prefix), framed = sizeof(prefix) + len;
    if (len > MAX_QUERY)
        close_connection(connection);
    else if (evbuffer_get_length(input) < framed)
        bufferevent_enable(socket, EV_READ);
    else
        answer_stream(connection,
                      bytes_of(evbuffer_pullup(input, (ssize_t)framed) + sizeof(prefix), len));
}

/* Nothing is read while a query waits, so at the end of input every query has been answered. */
static void on_stream_end(struct bufferevent *socket UNUSED, short what UNUSED, void *arg)
{
    close_connection(arg);
}

static void on_accepted(void *arg, int fd, const struct sockaddr *client UNUSED)
{
    struct dns_transport *transport = arg;
    struct dns_connection *connection = NEW(struct dns_connection);

    connection->transport = transport;
    connection->socket = allocated(bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE));
    connection->idle = timer_new(close_connection, connection);
    bufferevent_setcb(connection->socket, serve_stream, serve_stream, on_stream_end, connection);
    bufferevent_enable(connection->socket, EV_READ);
    timer_start(connection->idle, IDLE_TIMEOUT);
    DL_APPEND(transport->connections, connection);
    transport->connection_count++;
}

static bool is_full(void *arg)
{
    const struct dns_transport *transport = arg;

    return transport->connection_count >= MAX_CONNECTIONS;
}

static bool evict(void *arg)
{
    struct dns_transport *transport = arg;

    if (transport->connections == NULL)
        return false;
    close_connection(transport->connections);
    return true;
}

struct dns_transport *dns_transport_new(const char *address, dns_respond_fn *respond, void *arg,
                                        struct error *err)
{
    static const struct listen_handler handler = { on_accepted, is_full, evict };
    const int on = 1;
    int udp = address_listen(address, SOCK_DGRAM, err);

    if (udp < 0)
        return NULL;
    if (setsockopt(udp, IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on)) != 0)
        setsockopt(udp, IPPROTO_IP, IP_PKTINFO, &on, sizeof(on));

    struct dns_transport *transport = NEW(struct dns_transport);
    transport->respond = respond;
    transport->arg = arg;
    transport->udp =
        allocated(event_new(loop_base(), udp, EV_READ | EV_PERSIST, on_datagrams, transport));
    event_add(transport->udp, NULL);
    transport->tcp = listen_open(address, &handler, transport, err);
    if (transport->tcp == NULL) {
        dns_transport_free(transport);
        return NULL;
    }
    return transport;
}

void dns_transport_free(struct dns_transport *transport)
{
    struct dns_connection *connection, *next;

    if (transport == NULL)
        return;
    DL_FOREACH_SAFE(transport->connections, connection, next)
        close_connection(connection);
    int udp = event_get_fd(transport->udp);
    event_free(transport->udp);
    close(udp);
    listen_close(transport->tcp);
    free(transport);
}
