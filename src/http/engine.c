#include "http/engine.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/http_struct.h>

#include "base/loop.h"
#include "base/map.h"
#include "base/text.h"
#include "base/turns.h"
#include "http/pointer_key.h"
#include "net/listen.h"
#include "tls/session.h"

#define LARGEST_TRAILERS (64 * KIB)
#define LARGEST_WRITE (256 * KIB) /* libevent's own 16 KiB would cut each part into many. */
#define STALL_SECONDS 30

struct http_engine {
    struct evhttp *evhttp;
    struct tls_identity *tls;
    const struct engine_events *events;
    void *arg;
    struct map by_stream;
};

struct http_socket {
    struct http_engine *engine;
    struct bufferevent *stream;
    struct evbuffer_cb_entry *on_input, *on_output;
    struct timer *adoption;
    struct evhttp_connection *evcon;
    void *owner; /* NULL until it is adopted. */

    struct evhttp_request *unanswered;
    bool sends_parts;
};

static void socket_free(struct http_socket *socket)
{
    map_remove(&socket->engine->by_stream, pointer_key(socket->stream).text);
    if (socket->owner != NULL) {
        evbuffer_remove_cb_entry(bufferevent_get_input(socket->stream), socket->on_input);
        evbuffer_remove_cb_entry(bufferevent_get_output(socket->stream), socket->on_output);
    }
    bufferevent_decref(socket->stream);
    timer_free(socket->adoption);
    free(socket);
}

static void on_closed(struct evhttp_connection *evcon UNUSED, void *arg)
{
    struct http_socket *socket = arg;

    /* When a connection fails, evhttp leaves an unanswered request to us. */
    if (socket->unanswered != NULL && evhttp_request_get_connection(socket->unanswered) == NULL)
        evhttp_request_free(socket->unanswered);
    socket->engine->events->closed(socket->owner);
    socket_free(socket);
}

static void on_input(struct evbuffer *input UNUSED, const struct evbuffer_cb_info *info, void *arg)
{
    const struct http_socket *socket = arg;

    turn_note_work("reading HTTP requests");
    if (info->n_added > 0)
        socket->engine->events->input(socket->owner, info->n_added);
}

static void on_output(struct evbuffer *output UNUSED, const struct evbuffer_cb_info *info,
                      void *arg)
{
    const struct http_socket *socket = arg;

    if (info->n_deleted == 0)
        return;
    turn_note_work("sending HTTP replies");
    socket->engine->events->output_taken(socket->owner);
}

/* evhttp announces no new connection, but makes it the argument of its stream's callbacks. */
static void adopt(void *arg)
{
    static const struct timeval stall = { .tv_sec = STALL_SECONDS };
    struct http_socket *socket = arg;
    struct bufferevent *stream = socket->stream;
    void *evcon;

    bufferevent_getcb(stream, NULL, NULL, NULL, &evcon);
    if (evcon == NULL) {
        socket_free(socket);
        return;
    }
    socket->evcon = evcon;
    socket->on_input = allocated(evbuffer_add_cb(bufferevent_get_input(stream), on_input, socket));
    socket->on_output =
        allocated(evbuffer_add_cb(bufferevent_get_output(stream), on_output, socket));
    evhttp_connection_set_closecb(evcon, on_closed, socket);
    bufferevent_set_timeouts(stream, NULL, &stall);
    bufferevent_set_max_single_write(stream, LARGEST_WRITE);
    socket->engine->events->opened(socket->engine->arg, socket);
}

static struct bufferevent *new_stream(struct event_base *base, void *arg)
{
    struct http_engine *engine = arg;
    struct http_socket *socket = NEW(struct http_socket);
    struct bufferevent *stream;

    if (engine->tls != NULL)
        stream = bufferevent_openssl_socket_new(base, -1,
                                                tls_session_server(engine->tls, TLS_HTTP1, false),
                                                BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    else
        stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    socket->engine = engine;
    socket->stream = allocated(stream); /* To return NULL would mean plaintext. */
    socket->adoption = timer_new(adopt, socket);
    bufferevent_incref(stream);
    map_put(&engine->by_stream, pointer_key(stream).text, socket);
    timer_defer(socket->adoption);
    return stream;
}

static void on_reply_sent(struct evhttp_request *ev UNUSED, void *arg)
{
    const struct http_socket *socket = arg;

    socket->engine->events->reply_sent(socket->owner);
}

static void on_request(struct evhttp_request *ev, void *arg)
{
    const struct http_engine *engine = arg;
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(ev));
    struct http_socket *socket = map_get(&engine->by_stream, pointer_key(stream).text);

    /* evhttp takes the absolute form as meant for a proxy, and would close without saying so. */
    ev->flags &= ~EVHTTP_PROXY_REQUEST;
    evhttp_request_set_on_complete_cb(ev, on_reply_sent, socket);
    socket->unanswered = ev;
    socket->sends_parts = false;
    engine->events->request(socket->owner);
}

struct http_engine *engine_new(struct listen_port *port, struct tls_identity *tls,
                               const struct engine_events *events, void *arg)
{
    struct http_engine *engine = NEW(struct http_engine);
    struct evhttp *evhttp = allocated(evhttp_new(loop_base()));

    *engine = (struct http_engine){ .evhttp = evhttp, .tls = tls, .events = events, .arg = arg };
    evhttp_set_allowed_methods(evhttp, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                           EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS |
                                           EVHTTP_REQ_PATCH);
    evhttp_set_default_content_type(evhttp, NULL);
    evhttp_set_max_headers_size(evhttp, LARGEST_TRAILERS); /* A head is refused sooner. */
    evhttp_set_bevcb(evhttp, new_stream, engine);
    evhttp_set_gencb(evhttp, on_request, engine);
    allocated(evhttp_bind_listener(evhttp, listen_lend(port)));
    return engine;
}

void engine_free(struct http_engine *engine)
{
    struct http_socket *never_adopted;

    evhttp_free(engine->evhttp);
    MAP_FOREACH(&engine->by_stream, never_adopted)
        socket_free(never_adopted);
    free(engine);
}

void socket_own(struct http_socket *socket, void *owner)
{
    socket->owner = owner;
}

int socket_descriptor(const struct http_socket *socket)
{
    return bufferevent_getfd(socket->stream);
}

const char *socket_client(const struct http_socket *socket)
{
    static const char mapped[] = "::ffff:";
    ev_uint16_t port;
    char *host;

    evhttp_connection_get_peer(socket->evcon, &host, &port);
    return text_has_prefix(host, mapped) && strchr(host, '.') ? host + strlen(mapped) : host;
}

void socket_close(struct http_socket *socket)
{
    evhttp_connection_free(socket->evcon);
}

size_t socket_unparsed(const struct http_socket *socket)
{
    return evbuffer_get_length(bufferevent_get_input(socket->stream));
}

void socket_peek(const struct http_socket *socket, size_t tail, uint8_t *copy, size_t len)
{
    struct evbuffer *input = bufferevent_get_input(socket->stream);
    struct evbuffer_ptr start;

    evbuffer_ptr_set(input, &start, evbuffer_get_length(input) - tail, EVBUFFER_PTR_SET);
    evbuffer_copyout_from(input, &start, copy, len);
}

static void discard_input(struct bufferevent *stream, void *arg UNUSED)
{
    struct evbuffer *input = bufferevent_get_input(stream);

    evbuffer_drain(input, evbuffer_get_length(input));
}

static void on_refusal_sent(struct bufferevent *stream, void *arg UNUSED)
{
    shutdown(bufferevent_getfd(stream), SHUT_WR);
}

static void on_refusal_over(struct bufferevent *stream UNUSED, short what UNUSED, void *socket)
{
    socket_close(socket);
}

/* Takes the stream from evhttp. Reading goes on for a while, because a client that is still sending
 * would otherwise see a reset in place of the reason. */
void socket_turn_away(struct http_socket *socket, const struct http_refusal *refusal)
{
    static const struct timeval silence = { .tv_sec = 2 };
    struct bufferevent *stream = socket->stream;

    bufferevent_setcb(stream, discard_input, on_refusal_sent, on_refusal_over, socket);
    bufferevent_set_timeouts(stream, &silence, &silence);
    discard_input(stream, socket);
    evbuffer_add_printf(bufferevent_get_output(stream),
                        "HTTP/1.1 %d Refused\r\nConnection: close\r\nContent-Type: " TEXT_TYPE
                        "\r\nX-Content-Type-Options: nosniff\r\nContent-Length: %zu\r\n\r\n%s\n",
                        refusal->status, strlen(refusal->err.text) + 1, refusal->err.text);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
}

size_t socket_body_left(const struct http_socket *socket)
{
    return evbuffer_get_length(evhttp_request_get_input_buffer(socket->unanswered));
}

void socket_take_body(struct http_socket *socket, uint8_t *copy, size_t len)
{
    evbuffer_remove(evhttp_request_get_input_buffer(socket->unanswered), copy, len);
}

bool socket_has_header(const struct http_socket *socket, const char *name)
{
    return evhttp_find_header(evhttp_request_get_output_headers(socket->unanswered), name) != NULL;
}

void socket_add_header(struct http_socket *socket, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(socket->unanswered), name, value);
}

static void release_blob(const void *data UNUSED, size_t len UNUSED, void *blob)
{
    blob_unref(blob);
}

static bool wants_body(const struct evhttp_request *ev)
{
    return evhttp_request_get_command(ev) != EVHTTP_REQ_HEAD;
}

static void add_output(struct evhttp_request *ev, struct blob *blob)
{
    if (blob != NULL && blob->len > 0 && wants_body(ev) &&
        evbuffer_add_reference(evhttp_request_get_output_buffer(ev), blob->data, blob->len,
                               release_blob, blob_ref(blob)) != 0)
        abort();
}

/* evhttp reads on while it writes. It would keep all that a client sends meanwhile, and take a
 * half-close for the end. It starts again by itself for the next request. */
static void stop_reading(struct http_socket *socket)
{
    bufferevent_disable(socket->stream, EV_READ);
}

void socket_reply(struct http_socket *socket, int status, struct blob *body)
{
    struct evhttp_request *ev = socket->unanswered;
    char length[24];

    snprintf(length, sizeof(length), "%zu", body ? body->len : 0);
    socket_add_header(socket, "Content-Length", length);
    add_output(ev, body);
    socket->unanswered = NULL;
    evhttp_send_reply(ev, status, NULL, NULL);
    stop_reading(socket);
}

static void on_part_sent(struct evhttp_connection *evcon UNUSED, void *arg)
{
    const struct http_socket *socket = arg;

    socket->engine->events->part_sent(socket->owner);
}

void socket_reply_part(struct http_socket *socket, struct blob *part, bool is_last)
{
    struct evhttp_request *ev = socket->unanswered;

    if (!socket->sends_parts) {
        /* HTTP/1.0 has no chunks, and asked to keep alive, evhttp would announce an empty body. */
        while (ev->minor == 0 &&
               evhttp_remove_header(evhttp_request_get_input_headers(ev), "Connection") == 0)
            continue;
        evhttp_send_reply_start(ev, STATUS_OK, NULL);
        socket->sends_parts = true;
    }
    add_output(ev, part);
    evhttp_send_reply_chunk_with_cb(ev, evhttp_request_get_output_buffer(ev), on_part_sent, socket);
    stop_reading(socket);
    if (!is_last && wants_body(ev))
        return;

    bool has_last_chunk = ev->chunked; /* Without one, nothing may be left to wait for. */
    socket->unanswered = NULL;
    evhttp_send_reply_end(ev);
    if (has_last_chunk)
        stop_reading(socket);
}
