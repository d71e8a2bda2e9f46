#include "http/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "http/budget.h"
#include "http/head.h"

#define SMALL_REQUEST (8 * KIB) /* One up to this size is read whatever others hold. */
#define HEAD_TIME (10 * SECOND)
#define IDLE_TIME (2 * MINUTE)
#define TRANSFER_TIME (30 * SECOND) /* For a body, plus what it takes at SLOWEST_RATE. */
#define SLOWEST_RATE 64             /* Bytes a millisecond. */
#define EVICTABLE_AFTER SECOND
#define SPARE_CONNECTIONS 2048 /* Beside those of blocking queries. */

enum phase {
    PHASE_NEW, /* libevent has yet to give it a socket. */
    PHASE_IDLE,
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_SERVING,
    PHASE_REPLYING,
    PHASE_REPLIED, /* libevent has yet to turn to the next request. */
    PHASE_REFUSING,
};

struct connection {
    struct connections *all;
    struct bufferevent *stream;
    struct evhttp_connection *evcon;
    struct evbuffer_cb_entry *on_input;
    struct timer *timer; /* The end of the phase. */
    enum phase phase;

    struct head head;
    size_t received, max_body; /* Of the present request. */
    struct request *request;
    struct blob *reply;

    struct event *readable;
    void (*hurry)(void *arg);
    void *hurry_arg;

    int64_t waiting_since;          /* For a request; zero if it is not. */
    struct connection *prev, *next; /* Among those that are. */
};

struct connections {
    struct http_server *server;
    struct map by_stream;
    struct connection *waiting;
    struct budget budget;
    size_t limit;
};

static void set_waiting(struct connection *c, bool waiting)
{
    if (waiting && c->waiting_since == 0) {
        c->waiting_since = clock_now();
        DL_APPEND(c->all->waiting, c);
    } else if (!waiting && c->waiting_since != 0) {
        c->waiting_since = 0;
        DL_DELETE(c->all->waiting, c);
    }
}

/* Lets go of what the last phase held. With a time of NEVER the new one has no end. */
static void enter(struct connection *c, enum phase phase, int64_t time_ms)
{
    c->phase = phase;
    set_waiting(c, phase == PHASE_IDLE || phase == PHASE_HEAD || phase == PHASE_BODY);
    head_fini(&c->head);
    if (phase != PHASE_BODY && phase != PHASE_SERVING) {
        c->all->budget.held -= c->received;
        c->received = 0;
    }
    budget_release(&c->all->budget, c->reply);
    c->reply = NULL;
    connection_unwatch(c);
    if (time_ms == NEVER)
        timer_stop(c->timer);
    else
        timer_start(c->timer, time_ms);
}

static int64_t time_to_transfer(size_t len)
{
    return TRANSFER_TIME + (int64_t)(len / SLOWEST_RATE);
}

static void connection_free(struct connection *c)
{
    enter(c, PHASE_NEW, NEVER);
    if (c->request != NULL)
        request_orphan(c->request);
    map_remove(&c->all->by_stream, pointer_key(c->stream).text);
    evbuffer_remove_cb_entry(bufferevent_get_input(c->stream), c->on_input);
    bufferevent_decref(c->stream);
    timer_free(c->timer);
    free(c);
}

static void on_closed(struct evhttp_connection *evcon UNUSED, void *arg)
{
    connection_free(arg);
}

static void close_now(struct connection *c)
{
    evhttp_connection_free(c->evcon);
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

static void on_refusal_over(struct bufferevent *stream UNUSED, short what UNUSED, void *arg)
{
    close_now(arg);
}

/* Takes the stream from libevent. Reading goes on for a while, because a client that is still
 * sending would otherwise see a reset in place of the reason. */
static void turn_away(struct connection *c, const struct refusal *refusal)
{
    static const struct timeval silence = { .tv_sec = 2 };

    log_throttled(LOG_LEVEL_WARN, "http: refused a request: %s", refusal->err.text);
    c->all->server->replies[refusal->status / 100]++;
    enter(c, PHASE_REFUSING, TRANSFER_TIME);
    bufferevent_setcb(c->stream, discard_input, on_refusal_sent, on_refusal_over, c);
    bufferevent_set_timeouts(c->stream, &silence, &silence);
    discard_input(c->stream, c);
    evbuffer_add_printf(bufferevent_get_output(c->stream),
                        "HTTP/1.1 %d Refused\r\nConnection: close\r\nContent-Type: " TEXT_TYPE
                        "\r\nX-Content-Type-Options: nosniff\r\nContent-Length: %zu\r\n\r\n%s\n",
                        refusal->status, strlen(refusal->err.text) + 1, refusal->err.text);
    bufferevent_enable(c->stream, EV_READ | EV_WRITE);
}

bool connection_charge(struct connection *c, size_t len, struct refusal *refusal)
{
    struct budget *budget = &c->all->budget;

    c->received += len;
    budget->held += len;
    return c->received <= SMALL_REQUEST || budget->held - c->received < BUDGET_SIZE ||
           refuse_over_budget(refusal);
}

/* This counts the head and the framing of chunks too. The router applies the exact limit. */
static bool follow_body(const struct connection *c, struct refusal *refusal)
{
    return c->received <= c->max_body + c->max_body / 8 + LARGEST_HEAD ||
           refuse_large_body(refusal, MAX(c->max_body, USUAL_MAX_BODY));
}

/* Looks at the last `len` bytes of the input, before libevent takes them. */
static bool follow_head(struct connection *c, size_t len, struct refusal *refusal)
{
    struct evbuffer *input = bufferevent_get_input(c->stream);
    size_t copied = MIN(len, LARGEST_HEAD - c->head.text.len);
    struct evbuffer_ptr start;
    struct body_limits limits;

    evbuffer_ptr_set(input, &start, evbuffer_get_length(input) - len, EVBUFFER_PTR_SET);
    evbuffer_copyout_from(input, &start, buffer_extend(&c->head.text, copied), copied);
    if (!head_scan(&c->head, refusal))
        return false;
    if (!c->head.whole)
        return true;
    if (!head_admit(c->all->server, &c->head, &limits, refusal))
        return false;
    enter(c, PHASE_BODY, time_to_transfer(limits.expected));
    c->max_body = limits.most;
    return true;
}

static void follow_input(struct connection *c, size_t len)
{
    struct refusal refusal;

    if (len > 0 && c->phase == PHASE_IDLE)
        enter(c, PHASE_HEAD, HEAD_TIME);
    if (len == 0 || (c->phase != PHASE_HEAD && c->phase != PHASE_BODY))
        return;
    bool ok = c->phase == PHASE_HEAD ? follow_head(c, len, &refusal) : follow_body(c, &refusal);
    if (!ok || !connection_charge(c, len, &refusal))
        turn_away(c, &refusal);
}

static void on_input(struct evbuffer *input UNUSED, const struct evbuffer_cb_info *info, void *arg)
{
    follow_input(arg, info->n_added);
}

/* libevent 2.1 announces no new connection, but passes it to its stream's callbacks. */
static void adopt(struct connection *c)
{
    static const struct timeval stall = { .tv_sec = TRANSFER_TIME / SECOND };
    struct refusal refusal;
    void *evcon;
    int on = 1;

    bufferevent_getcb(c->stream, NULL, NULL, NULL, &evcon);
    if (evcon == NULL) {
        connection_free(c);
        return;
    }
    c->evcon = evcon;
    evhttp_connection_set_closecb(c->evcon, on_closed, c);
    bufferevent_set_timeouts(c->stream, NULL, &stall);
    setsockopt(bufferevent_getfd(c->stream), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (connections_count(c->all) <= c->all->limit || connections_evict(c->all)) {
        enter(c, PHASE_IDLE, HEAD_TIME);
        return;
    }
    (void)refuse(&refusal, STATUS_UNAVAILABLE,
                 "the limit of %zu connections is reached; try again shortly", c->all->limit);
    turn_away(c, &refusal);
}

static void on_timer(void *arg)
{
    struct connection *c = arg;
    struct refusal refusal;

    switch (c->phase) {
    case PHASE_NEW:
        adopt(c);
        break;
    case PHASE_REPLIED:
        enter(c, PHASE_IDLE, IDLE_TIME);
        follow_input(c, evbuffer_get_length(bufferevent_get_input(c->stream)));
        break;
    case PHASE_HEAD:
    case PHASE_BODY:
        (void)refuse(&refusal, STATUS_TIMEOUT, "the request's %s did not arrive within the limit",
                     c->phase == PHASE_HEAD ? "headers" : "body");
        turn_away(c, &refusal);
        break;
    default:
        close_now(c);
    }
}

void connections_add(struct connections *all, struct bufferevent *stream)
{
    struct connection *c = NEW(struct connection);

    c->all = all;
    c->stream = stream;
    c->on_input = allocated(evbuffer_add_cb(bufferevent_get_input(stream), on_input, c));
    c->timer = timer_new(on_timer, c);
    bufferevent_incref(stream);
    map_put(&all->by_stream, pointer_key(stream).text, c);
    timer_defer(c->timer);
}

void connections_serve(struct connections *all, struct evhttp_request *ev)
{
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(ev));
    struct connection *c = map_get(&all->by_stream, pointer_key(stream).text);

    enter(c, PHASE_SERVING, NEVER);
    c->request = request_new(all->server, c, ev);
    router_dispatch(c->request);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct connection *c = arg;
    char byte;
    ssize_t len = recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT);

    if (len > 0 || (len < 0 && errno == EAGAIN))
        c->hurry(c->hurry_arg);
    else
        close_now(c);
}

void connection_watch(struct connection *c, void (*hurry)(void *arg), void *arg)
{
    /* Not EV_CLOSED, which misses a reset and leaves the loop spinning on it. */
    c->readable =
        allocated(event_new(loop_base(), bufferevent_getfd(c->stream), EV_READ, on_readable, c));
    c->hurry = hurry;
    c->hurry_arg = arg;
    event_add(c->readable, NULL);
}

void connection_unwatch(struct connection *c)
{
    if (c->readable != NULL)
        event_free(c->readable);
    c->readable = NULL;
}

bool connection_has_room(const struct connection *c, const struct blob *body)
{
    return budget_admits(&c->all->budget, body);
}

static void on_replied(struct evhttp_request *ev UNUSED, void *arg)
{
    struct connection *c = arg;

    enter(c, PHASE_REPLIED, NEVER);
    timer_defer(c->timer);
}

void connection_replying(struct connection *c, struct evhttp_request *ev, struct blob *body)
{
    enter(c, PHASE_REPLYING, time_to_transfer(body ? body->len : 0));
    c->request = NULL;
    c->reply = body;
    budget_hold(&c->all->budget, body);
    evhttp_request_set_on_complete_cb(ev, on_replied, c);
}

bool connections_evict(struct connections *all)
{
    if (all->waiting == NULL || clock_now() - all->waiting->waiting_since < EVICTABLE_AFTER)
        return false;
    close_now(all->waiting);
    return true;
}

size_t connections_count(const struct connections *all)
{
    return map_count(&all->by_stream);
}

size_t connections_limit(const struct connections *all)
{
    return all->limit;
}

struct connections *connections_new(struct http_server *server)
{
    struct connections *all = NEW(struct connections);
    struct rlimit files;

    all->server = server;
    all->limit = server->options.max_blocking + SPARE_CONNECTIONS;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* Peers and the store need descriptors too. */
        all->limit = MIN(all->limit, files.rlim_cur / 4 * 3);
    return all;
}

void connections_free(struct connections *all)
{
    struct connection *c;

    MAP_FOREACH(&all->by_stream, c)
        connection_free(c); /* Those that were never adopted. */
    free(all);
}
