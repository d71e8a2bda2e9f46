/* All that a peer sends on a data connection, from its greeting on, which also picks our role. The
 * one instance that can be reached is a socket of ours on loopback. */
#include <event2/event.h>
#include <netinet/in.h>
#include <unistd.h>

#include "../unit/support/catalog_rig.h"
#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "fuzz.h"
#include "grpc/server.h"
#include "lenient_gateway.h"
#include "tunnel/greeting.h"

#define MAX_SIZE (64 * KIB) /* What a socket takes without a reader. */
#define PIECES 4
#define CLIENTS 2

static struct rig *rig;
static struct grpc_server *server;
static int service_socket;
static struct tunnels *tunnels;

static bool export_all(void *arg UNUSED, struct batch *batch, struct error *err)
{
    Stored__Export export = STORED__EXPORT__INIT, *list[] = { &export };
    Stored__Exports exports = STORED__EXPORTS__INIT;

    export.name = "*";
    export.consumers = (char *[]){ PEER };
    export.n_consumers = 1;
    export.tunnel = export.proxy_protocol = true;
    exports.exports = list;
    exports.n_exports = 1;
    return catalog_set_exports(rig->catalog, batch, &exports, STORED__ORIGIN__ORIGIN_CATALOG, err);
}

static void fill_catalog(void)
{
    struct tcp_end bound = tcp_end_local(service_socket);
    Wire__Node node = sample_node("host");
    Wire__Service service = sample_service("web", "web-1");
    Wire__Entry entry = WIRE__ENTRY__INIT;

    service.address = "127.0.0.1";
    service.port = bound.port[0] << 8 | bound.port[1];
    entry.node = &node;
    entry.service = &service;
    entry.tunnel = true;
    rig_import_entry(rig, PEER, &entry);
    if (!rig_register(rig, (struct registration){ .node = &node, .service = &service }) ||
        !rig_write(rig, export_all, NULL))
        abort();
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0 || listen(fd, 64) != 0)
        abort();
    return fd;
}

static void set_up(void)
{
    static const struct tunnel_options options = { 8, 64 * KIB, 0, MINUTE, MINUTE };
    int placeholder = listen_on_loopback();
    struct tcp_end unused = tcp_end_local(placeholder);
    struct error err;

    close(placeholder);
    server = allocated(grpc_server_new(
        address_text("127.0.0.1", (unsigned)(unused.port[0] << 8 | unused.port[1])).text, NULL,
        &err));
    service_socket = listen_on_loopback();
    rig_setup((void **)&rig);
    fill_catalog();
    tunnels = tunnels_new(&options, rig->catalog, NULL, NULL, server);
}

static void turn(void)
{
    for (int i = 0; i < 4; i++)
        event_base_loop(loop_base(), EVLOOP_NONBLOCK);
}

static void hand_over(struct h2_connection *connection)
{
    greeting_accept(tunnels, connection);
}

static void ignore(struct h2_connection *connection UNUSED)
{
}

static int connect_peer(void)
{
    static const struct h2_protocol doorway = { .opened = hand_over, .ended = ignore };
    struct h2_connection connection = { 0 };
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
    h2_init(&connection, &doorway, "test");
    h2_attach(&connection, ends[0], NULL);
    while (tunnels->strangers == NULL)
        turn();
    return ends[1];
}

static int connect_client(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
    send(ends[1], "hello", 5, 0);
    tunnels_carry(tunnels, ends[0],
                  &(struct tunnel_target){ (char *[]){ PEER, PEER }, 2, .service = "web" });
    return ends[1];
}

static void answer_callers(void)
{
    for (int fd; (fd = accept(service_socket, NULL, NULL)) >= 0; close(fd))
        send(fd, "bye", 3, MSG_NOSIGNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int clients[CLIENTS];

    if (size > MAX_SIZE)
        return 0;
    if (tunnels == NULL)
        set_up();

    int peer = connect_peer();
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = connect_client();
    shutdown(clients[0], SHUT_WR);
    for (size_t i = 0; i < PIECES; i++) {
        size_t from = size * i / PIECES, to = size * (i + 1) / PIECES;

        send(peer, data + from, to - from, MSG_NOSIGNAL);
        turn();
        answer_callers();
    }
    close(peer);
    turn();

    tunnels_stop(tunnels);
    tunnels->stopped = tunnels->draining = false;
    for (size_t i = 0; i < CLIENTS; i++)
        close(clients[i]);
    if (tunnels->total.open + tunnels->trunk_count + tunnels->budget.promised +
            tunnels->budget.held + map_count(&tunnels->trails) !=
        0)
        abort();
    return 0;
}
