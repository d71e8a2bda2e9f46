#include "grpc/server.h"

#include <utlist.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/map.h"
#include "grpc/http2.h"
#include "grpc/lobby.h"
#include "tls/session.h"

/* A connection is a stranger while none of its calls is trusted. When others are waiting, it has
 * only so long to prove itself. */
#define MAX_STRANGERS 512
#define PATIENCE (3 * SECOND)
#define IDLE_TIMEOUT (5 * MINUTE) /* Between the calls of one that was trusted. */

struct method {
    grpc_method_fn *begin;
    void *arg;
};

struct client {
    struct connection connection;
    struct grpc_server *server;
    struct client *prev, *next;
    struct timer *expiry; /* Only a stranger has one. */
    int64_t stranger_since;
};

struct grpc_server {
    struct lobby *lobby;
    struct tls_identity *identity;
    bool ask_certificates;
    struct map methods;
    struct client *strangers, *known; /* Oldest first. */
    size_t stranger_count;
};

static struct client *client_of(struct connection *connection)
{
    return CONTAINER_OF(connection, struct client, connection);
}

/* Calls that have begun may go on: each has a time limit of its own. */
static void on_expiry(void *arg)
{
    struct connection *connection = arg;

    connection->closing = true;
    connection_wake(connection);
}

static void enlist(struct client *client)
{
    struct grpc_server *server = client->server;

    if (client->connection.trusted_calls > 0) {
        DL_APPEND(server->known, client);
        return;
    }
    DL_APPEND(server->strangers, client);
    server->stranger_count++;
    client->stranger_since = clock_now();
    client->expiry = timer_new(on_expiry, &client->connection);
    timer_start(client->expiry, client->connection.was_trusted ? IDLE_TIMEOUT : STRANGER_TIMEOUT);
}

static void delist(struct client *client)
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
}

static void on_trust_changed(struct connection *connection)
{
    connection->closing = false;
    delist(client_of(connection));
    enlist(client_of(connection));
}

static void on_request(struct connection *connection, struct grpc_call *call)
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

static void on_broke(struct connection *connection)
{
    /* Otherwise it is an ordinary end, which the methods report if it matters. */
    if (!connection->got_settings || connection->was_flooded)
        log_throttled(LOG_LEVEL_INFO, "a connection from %s failed: %s", connection->peer_address,
                      connection->cause);
}

static void on_ended(struct connection *connection)
{
    delist(client_of(connection));
    free(client_of(connection));
}

static void admit(void *arg, int fd, const char *peer_address)
{
    static const struct connection_owner owner = {
        .is_server = true,
        .opened = http2_start,
        .broke = on_broke,
        .ended = on_ended,
        .request = on_request,
        .trust_changed = on_trust_changed,
    };
    struct grpc_server *server = arg;
    struct client *client = NEW(struct client);
    SSL *tls = server->identity
                   ? tls_session_server(server->identity, TLS_HTTP2, server->ask_certificates)
                   : NULL;

    client->server = server;
    connection_init(&client->connection, &owner, peer_address);
    connection_start(&client->connection, fd, tls);
    enlist(client);
}

/* It is not the client that is slow, and cutting it off could lose it a secret that it has spent.
 */
static bool waits_for_us(const struct client *client)
{
    const struct grpc_call *call;

    DL_FOREACH(client->connection.calls, call) {
        if (call->standing == CALL_JUDGED && !call->released)
            return true;
    }
    return false;
}

static bool evict(void *arg)
{
    struct grpc_server *server = arg;
    struct client *client;

    DL_FOREACH(server->strangers, client) {
        if (clock_now() - client->stranger_since < PATIENCE)
            break;
        if (!waits_for_us(client)) {
            log_throttled(LOG_LEVEL_WARN, "dropped %s, which has not authenticated, for another",
                          client->connection.peer_address);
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

void grpc_server_free(struct grpc_server *server)
{
    if (server == NULL)
        return;
    lobby_free(server->lobby);
    server->lobby = NULL;
    while (server->known != NULL || server->strangers != NULL) {
        struct client *client = server->known ? server->known : server->strangers;
        connection_end_now(&client->connection, "the gateway is shutting down");
    }
    map_fini(&server->methods, free);
    free(server);
}
