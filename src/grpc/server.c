#include "grpc/server.h"

#include <malloc.h>
#include <utlist.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/map.h"
#include "grpc/connection.h"
#include "net/lobby.h"
#include "tls/session.h"

/* A connection is a stranger while none of its calls is trusted. When others are waiting, it has
 * only so long to prove itself. */
#define MAX_STRANGERS 512
#define CROWD 64
#define PATIENCE (3 * SECOND)
#define IDLE_TIMEOUT (5 * MINUTE) /* Between the calls of one that was trusted. */

struct method {
    grpc_method_fn *begin;
    void *arg;
};

struct grpc_client {
    struct grpc_connection connection;
    struct grpc_server *server;
    struct grpc_client *prev, *next;
    struct timer *expiry; /* Only a stranger has one. */
    int64_t stranger_since;
};

struct grpc_server {
    struct lobby *lobby;
    struct tls_identity *identity;
    bool ask_certificates;
    struct map methods;
    grpc_divert_fn *divert;
    void *divert_arg;
    struct grpc_client *strangers, *known; /* Oldest first. */
    size_t stranger_count;
    bool had_crowd;
};

static struct grpc_client *client_of(struct grpc_connection *connection)
{
    return CONTAINER_OF(connection, struct grpc_client, connection);
}

/* Calls that have begun may go on: each has a time limit of its own. */
static void on_expiry(void *arg)
{
    struct grpc_connection *connection = arg;

    connection->h2.closing = true;
    h2_wake(&connection->h2);
}

static void enlist(struct grpc_client *client)
{
    struct grpc_server *server = client->server;

    if (client->connection.trusted_calls > 0) {
        DL_APPEND(server->known, client);
        return;
    }
    DL_APPEND(server->strangers, client);
    server->had_crowd |= ++server->stranger_count >= CROWD;
    client->stranger_since = clock_now();
    client->expiry = timer_new(on_expiry, &client->connection);
    timer_start(client->expiry, client->connection.was_trusted ? IDLE_TIMEOUT : STRANGER_TIMEOUT);
}

static void delist(struct grpc_client *client)
{
    struct grpc_server *server = client->server;

    if (client->expiry == NULL) {
        DL_DELETE(server->known, client);
        return;
    }
    DL_DELETE(server->strangers, client);
    timer_free(client->expiry);
    client->expiry = NULL;
    if (server->stranger_count-- == MAX_STRANGERS && server->lobby != NULL)
        lobby_call_next(server->lobby);
#ifdef __GLIBC__
    /* A crowd's handshakes leave free pages between the connections, which glibc would keep. */
    if (server->had_crowd && server->stranger_count == 0)
        malloc_trim(0);
#endif
    server->had_crowd &= server->stranger_count > 0;
}

static void on_trust_changed(struct grpc_connection *connection)
{
    connection->h2.closing = false;
    delist(client_of(connection));
    enlist(client_of(connection));
}

static void on_request(struct grpc_connection *connection, struct grpc_call *call)
{
    const char *path = grpc_call_metadata(call, ":path");
    const char *verb = grpc_call_metadata(call, ":method");
    const struct method *method =
        path ? map_get(&client_of(connection)->server->methods, path) : NULL;

    if (!fields_are_grpc(&call->headers)) {
        call_refuse(call, "415", "this port serves only gRPC");
    } else if (verb == NULL || !streq(verb, "POST")) {
        call_refuse(call, "405", "a gRPC call is a POST");
    } else if (method == NULL) {
        call_fail(call, GRPC_UNIMPLEMENTED, "there is no method %.160s here", path ? path : "");
    } else {
        call_set_timeout(call, fields_get_timeout(&call->headers));
        method->begin(method->arg, call);
    }
}

static void on_opened(struct grpc_connection *connection)
{
    const struct grpc_server *server = client_of(connection)->server;

    if (server->divert != NULL && tls_session_is_tunnel(connection->h2.transport.tls))
        server->divert(server->divert_arg, &connection->h2);
    else
        connection_start_http2(connection);
}

static void on_broke(struct grpc_connection *connection)
{
    /* Otherwise it is an ordinary end, which the methods report if it matters. */
    if (!connection->h2.got_settings || connection->h2.was_flooded)
        log_throttled(LOG_LEVEL_INFO, "a connection from %s failed: %s",
                      connection->h2.peer_address, connection->h2.cause);
}

static void on_ended(struct grpc_connection *connection)
{
    delist(client_of(connection));
    free(client_of(connection));
}

static void admit(void *arg, int fd, const char *peer_address)
{
    static const struct grpc_owner owner = {
        .is_server = true,
        .opened = on_opened,
        .broke = on_broke,
        .ended = on_ended,
        .request = on_request,
        .trust_changed = on_trust_changed,
    };
    struct grpc_server *server = arg;
    struct grpc_client *client = NEW(struct grpc_client);
    enum tls_protocol protocol = server->divert ? TLS_HTTP2_OR_TUNNEL : TLS_HTTP2;
    SSL *tls = server->identity
                   ? tls_session_server(server->identity, protocol, server->ask_certificates)
                   : NULL;

    client->server = server;
    connection_init(&client->connection, &owner, peer_address);
    h2_attach(&client->connection.h2, fd, tls);
    enlist(client);
}

/* It is not the client that is slow, and cutting it off could lose it a secret that it has spent.
 */
static bool waits_for_us(const struct grpc_client *client)
{
    const struct h2_stream *stream;

    DL_FOREACH(client->connection.h2.streams, stream) {
        if (call_of(stream)->standing == CALL_JUDGED && !call_of(stream)->released)
            return true;
    }
    return false;
}

static bool evict(void *arg)
{
    struct grpc_server *server = arg;
    struct grpc_client *client;

    DL_FOREACH(server->strangers, client) {
        if (clock_now() - client->stranger_since < PATIENCE)
            break;
        if (!waits_for_us(client)) {
            log_throttled(LOG_LEVEL_WARN, "dropped %s, which has not authenticated, for another",
                          client->connection.h2.peer_address);
            connection_end_now(&client->connection, "too many connections wait to authenticate");
            return true;
        }
    }
    return false;
}

static bool has_room(void *arg)
{
    struct grpc_server *server = arg;

    while (server->stranger_count >= MAX_STRANGERS) {
        if (!evict(server))
            return false;
    }
    return true;
}

struct grpc_server *grpc_server_new(const char *address, struct tls_identity *identity,
                                    struct error *err)
{
    static const struct lobby_handler handler = { has_room, admit, evict };
    struct grpc_server *server = NEW(struct grpc_server);

    server->identity = identity;
    server->ask_certificates = true;
    server->lobby = lobby_new(address, &handler, server, err);
    if (server->lobby != NULL)
        return server;
    free(server);
    return NULL;
}

void grpc_server_ask_no_certificates(struct grpc_server *server)
{
    server->ask_certificates = false;
}

void grpc_server_add(struct grpc_server *server, const char *path, grpc_method_fn *begin, void *arg)
{
    struct method *method = NEW(struct method);

    *method = (struct method){ begin, arg };
    free(map_put(&server->methods, path, method));
}

void grpc_server_divert_tunnels(struct grpc_server *server, grpc_divert_fn *divert, void *arg)
{
    server->divert = divert;
    server->divert_arg = arg;
}

int grpc_server_socket(const struct grpc_server *server)
{
    return lobby_socket(server->lobby);
}

void grpc_server_free(struct grpc_server *server)
{
    if (server == NULL)
        return;
    lobby_free(server->lobby);
    server->lobby = NULL;
    while (server->known != NULL || server->strangers != NULL) {
        struct grpc_client *client = server->known ? server->known : server->strangers;
        connection_end_now(&client->connection, "the gateway is shutting down");
    }
    map_fini(&server->methods, free);
    free(server);
}
