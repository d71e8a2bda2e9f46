#include "http/server.h"

#include <sys/resource.h>

#include "http/connection.h"
#include "http/sliced.h"
#include "net/listen.h"

static bool evict(void *arg)
{
    return connections_evict(arg);
}

static size_t connection_limit(size_t wanted)
{
    struct rlimit files = { .rlim_cur = RLIM_INFINITY };

    getrlimit(RLIMIT_NOFILE, &files);
    return MIN(wanted, files.rlim_cur / 4 * 3); /* Peers and the store need descriptors too. */
}

struct http_server *http_server_new(const struct http_server_options *options, struct error *err)
{
    static const struct listen_handler handler = { .evict = evict };
    struct http_server *server = NEW(struct http_server);

    server->port = listen_open(options->address, &handler, server, err);
    if (server->port == NULL) {
        free(server);
        return NULL;
    }
    server->handler = options->handler;
    server->arg = options->arg;
    server->figures.max_connections = connection_limit(options->max_connections);
    server->pump = reply_pump_new();
    server->engine = engine_new(server->port, options->tls, &connection_events, server);
    return server;
}

void http_server_free(struct http_server *server)
{
    if (server == NULL)
        return;
    engine_free(server->engine);
    listen_close(server->port);
    reply_pump_free(server->pump);
    free(server);
}

int http_server_socket(const struct http_server *server)
{
    return listen_socket(server->port);
}

struct http_figures http_server_figures(const struct http_server *server)
{
    struct http_figures figures = server->figures;

    figures.held_bytes = server->budget.held;
    figures.sliced_replies = reply_pump_count(server->pump);
    return figures;
}
