#include "api/blocking.h"
#include "api/internal.h"
#include "api/listing/edition.h"

#define SPARE_CONNECTIONS 2048 /* Beside those of blocking queries. */

/* Some connections are kept for the writes that these queries wait for. */
static size_t most_parked(const struct api_server *server)
{
    size_t connections = http_server_figures(server->http).max_connections;

    return MIN(server->options.max_blocking, connections - MIN(connections / 8, 256));
}

struct api_server *api_server_new(const struct api_options *options, const struct api *api,
                                  struct error *err)
{
    if (!access_may_listen(options->access, "--http", options->address, err))
        return NULL;
    struct api_server *server = NEW(struct api_server);
    const struct http_server_options http = {
        .address = options->address,
        .tls = options->tls,
        .max_connections = options->max_blocking + SPARE_CONNECTIONS,
        .handler = &api_handler,
        .arg = server,
    };

    server->options = *options;
    server->api = *api;
    server->http = http_server_new(&http, err);
    if (server->http == NULL) {
        error_prefix(err, "--http");
        free(server);
        return NULL;
    }
    server->parking = parking_new(&server->api, most_parked(server));
    server->editions = editions_new(&server->api, server->http);
    return server;
}

void api_server_free(struct api_server *server)
{
    if (server == NULL)
        return;
    http_server_free(server->http);
    editions_free(server->editions);
    parking_free(server->parking);
    free(server);
}

int api_server_socket(const struct api_server *server)
{
    return http_server_socket(server->http);
}
