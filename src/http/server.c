#include "http/server.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <event2/listener.h>

#include "api/blocking.h"
#include "base/address.h"
#include "base/log.h"
#include "base/loop.h"
#include "http/connection.h"
#include "tls/session.h"

#define ACCEPT_PAUSE_MS 100

/* libevent gives the listener's error callback no argument of ours. */
static struct http_server *the_server;

static struct bufferevent *new_stream(struct event_base *base, void *arg)
{
    struct http_server *server = arg;
    struct bufferevent *stream;

    if (server->options.tls != NULL) {
        SSL *session = tls_session_server(server->options.tls, TLS_HTTP1, false);

        stream = bufferevent_openssl_socket_new(base, -1, session, BUFFEREVENT_SSL_ACCEPTING,
                                                BEV_OPT_CLOSE_ON_FREE);
    } else {
        stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    }
    connections_add(server->connections, allocated(stream)); /* NULL would mean plaintext. */
    return stream;
}

static void on_request(struct evhttp_request *ev, void *arg)
{
    const struct http_server *server = arg;

    connections_serve(server->connections, ev);
}

static void on_accept_error(struct evconnlistener *listener, void *arg UNUSED)
{
    log_throttled(LOG_LEVEL_WARN, "http: cannot accept a connection: %s", strerror(errno));
    evconnlistener_disable(listener);
    timer_start(the_server->resume_accepting,
                connections_evict(the_server->connections) ? 0 : ACCEPT_PAUSE_MS);
}

static void resume_accepting(void *arg)
{
    const struct http_server *server = arg;

    evconnlistener_enable(server->listener);
}

static void serve_socket(struct http_server *server, int fd)
{
    struct evhttp *evhttp = allocated(evhttp_new(loop_base()));

    evhttp_set_allowed_methods(evhttp, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                           EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS |
                                           EVHTTP_REQ_PATCH);
    evhttp_set_default_content_type(evhttp, NULL);
    evhttp_set_max_headers_size(evhttp, SMALL_BODY); /* For trailers; a head is refused sooner. */
    evhttp_set_bevcb(evhttp, new_stream, server);
    evhttp_set_gencb(evhttp, on_request, server);
    server->evhttp = evhttp;
    server->listener =
        evhttp_bound_socket_get_listener(allocated(evhttp_accept_socket_with_handle(evhttp, fd)));
    evconnlistener_set_error_cb(server->listener, on_accept_error);
}

struct http_server *http_server_new(const struct http_options *options, const struct api *api,
                                    struct error *err)
{
    if (!access_may_listen(options->access, "--http", options->address, err))
        return NULL;
    int fd = address_listen(options->address, SOCK_STREAM, err);
    if (fd < 0)
        return NULL;

    struct http_server *server = NEW(struct http_server);
    server->options = *options;
    server->api = *api;
    server->resume_accepting = timer_new(resume_accepting, server);
    server->connections = connections_new(server);
    server->parking = parking_new(server);
    serve_socket(server, fd);
    the_server = server;
    return server;
}

void http_server_free(struct http_server *server)
{
    if (server == NULL)
        return;
    evhttp_free(server->evhttp);
    connections_free(server->connections);
    parking_free(server->parking);
    timer_free(server->resume_accepting);
    free(server);
    the_server = NULL;
}
