#include "http/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "http/body.h"
#include "http/sliced.h"
#include "net/reset.h"

#define SMALL_REQUEST (8 * KIB) /* One up to this size is read whatever others hold. */
#define HEAD_TIME (10 * SECOND)
#define IDLE_TIME (2 * MINUTE)
#define TRANSFER_TIME (30 * SECOND) /* For a body, plus what it takes at SLOWEST_RATE. */
#define SLOWEST_RATE 64             /* Bytes a millisecond. */
#define EVICTABLE_AFTER SECOND

enum connection_phase {
    PHASE_IDLE,
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_SERVING, /* The client waits for us, also between two parts of a reply. */
    PHASE_SENDING,
    PHASE_REPLIED, /* libevent has yet to turn to the next request. */
    PHASE_REFUSING,
};

struct http_connection {
    struct http_server *server;
    struct http_socket *socket;
    enum connection_phase phase;
    struct timer *timer; /* The end of the phase, */
    int64_t deadline;    /* which comes then. */

    struct head_scanner scanner;
    struct request *request;
    size_t received, max_body; /* Of the present request. */
    struct blob *output;
    int64_t reading_time_ms; /* What the client has left to read its reply. */

    struct event *readable;
    void (*hurry)(void *arg);
    void *hurry_arg;

    struct http_connection **line; /* The server's `waiting` or `sending`, or NULL. */
    int64_t in_line_since;
    struct http_connection *prev, *next;
};

static void join_line(struct http_connection *c, struct http_connection **line)
{
    if (c->line != NULL)
        DL_DELETE(*c->line, c);
    if (line != NULL)
        DL_APPEND(*line, c);
    c->line = line;
    c->in_line_since = clock_now();
}

static struct http_connection **line_for(struct http_server *server, enum connection_phase phase)
{
    if (phase == PHASE_IDLE || phase == PHASE_HEAD || phase == PHASE_BODY)
        return &server->waiting;
    return phase == PHASE_SENDING ? &server->sending : NULL;
}

static void end_request(struct http_connection *c)
{
    struct request *request = c->request;

    c->request = NULL;
    c->server->budget.held -= c->received;
    c->received = 0;
    if (request != NULL)
        request_orphan(request);
}

/* Lets go of what the last phase held. With a time of NEVER the new one has no end. */
static void enter(struct http_connection *c, enum connection_phase phase, int64_t time_ms)
{
    c->phase = phase;
    if (c->line != line_for(c->server, phase))
        join_line(c, line_for(c->server, phase));
    head_scanner_fini(&c->scanner);
    budget_release(&c->server->budget, c->output);
    c->output = NULL;
    connection_unwatch(c);
    if (time_ms == NEVER) {
        timer_stop(c->timer);
    } else {
        timer_start(c->timer, time_ms);
        c->deadline = clock_now() + time_ms;
    }
    if (phase == PHASE_REPLIED || phase == PHASE_REFUSING)
        end_request(c);
}

static void turn_away(struct http_connection *c, const struct http_refusal *refusal)
{
    log_throttled(LOG_LEVEL_WARN, "http: refused a request: %s", refusal->err.text);
    c->server->figures.replies[refusal->status / 100]++;
    enter(c, PHASE_REFUSING, TRANSFER_TIME);
    socket_turn_away(c->socket, refusal);
}

void connection_cut(struct http_connection *c)
{
    set_reset_on_close(socket_descriptor(c->socket), true);
    socket_close(c->socket);
}

static bool has_overstayed(const struct http_connection *c)
{
    return c != NULL && clock_now() - c->in_line_since >= EVICTABLE_AFTER;
}

bool connections_evict(struct http_server *server)
{
    if (!has_overstayed(server->waiting))
        return false;
    socket_close(server->waiting->socket);
    return true;
}

bool http_server_drop_stalled(struct http_server *server)
{
    if (!has_overstayed(server->sending))
        return false;
    log_throttled(LOG_LEVEL_WARN, "http: cut off %s, which had stopped reading, to make room",
                  socket_client(server->sending->socket));
    connection_cut(server->sending);
    return true;
}

static bool make_room(struct http_connection *c, struct http_refusal *refusal)
{
    while (c->server->budget.held - c->received >= BUDGET_SIZE) {
        if (c->server->sending == c || !http_server_drop_stalled(c->server))
            return refuse_over_budget(refusal);
    }
    return true;
}

bool connection_charge(struct http_connection *c, size_t len, struct http_refusal *refusal)
{
    c->received += len;
    c->server->budget.held += len;
    return c->received <= SMALL_REQUEST || make_room(c, refusal);
}

bool connection_admits(struct http_connection *c, const struct blob *body,
                       struct http_refusal *refusal)
{
    return !budget_would_grow(&c->server->budget, body) || make_room(c, refusal);
}

static bool begin_request(struct http_connection *c, struct http_refusal *refusal)
{
    struct request *request = NEW(struct request);

    *request = (struct request){
        .handler = c->server->handler, .server = c->server, .connection = c, .socket = c->socket
    };
    request->client = arena_strdup(&request->arena, socket_client(c->socket));
    c->request = request;
    if (!head_parse(&request->arena, &c->scanner, &request->head, refusal) ||
        !body_admit(request, &c->max_body, refusal))
        return false;

    size_t expected = request->head.is_chunked ? c->max_body : request->head.length;
    enter(c, PHASE_BODY, TRANSFER_TIME + (int64_t)(expected / SLOWEST_RATE));
    return true;
}

/* Looks at the last `len` bytes of the input, before libevent takes them. */
static bool follow_head(struct http_connection *c, size_t len, struct http_refusal *refusal)
{
    size_t copied = MIN(len, LARGEST_HEAD - c->scanner.text.len);

    socket_peek(c->socket, len, buffer_extend(&c->scanner.text, copied), copied);
    return head_scan(&c->scanner, refusal) && (!c->scanner.whole || begin_request(c, refusal));
}

/* This counts the head and the framing of chunks too. The exact limit is applied at the end. */
static bool follow_body(const struct http_connection *c, struct http_refusal *refusal)
{
    return c->received <= c->max_body + c->max_body / 8 + LARGEST_HEAD ||
           refuse_large_body(refusal, c->max_body);
}

static void on_input(void *arg, size_t len)
{
    struct http_connection *c = arg;
    struct http_refusal refusal;

    if (c->phase == PHASE_REPLIED) /* With what came behind the last request. */
        len = socket_unparsed(c->socket);
    if (c->phase == PHASE_IDLE || c->phase == PHASE_REPLIED)
        enter(c, PHASE_HEAD, HEAD_TIME);
    if (c->phase != PHASE_HEAD && c->phase != PHASE_BODY)
        return;
    bool ok = c->phase == PHASE_HEAD ? follow_head(c, len, &refusal) : follow_body(c, &refusal);
    if (!ok || !connection_charge(c, len, &refusal))
        turn_away(c, &refusal);
}

static void on_request(void *arg)
{
    struct http_connection *c = arg;
    struct http_refusal refusal;

    if (c->phase != PHASE_BODY) {
        (void)http_refuse(&refusal, STATUS_BAD_REQUEST, "the request's head is malformed");
        turn_away(c, &refusal);
        return;
    }
    enter(c, PHASE_SERVING, NEVER);
    c->reading_time_ms = TRANSFER_TIME;
    body_gather(c->request, c->max_body);
}

void connection_sending(struct http_connection *c, struct blob *body)
{
    enter(c, PHASE_SENDING, c->reading_time_ms + (int64_t)(body ? body->len / SLOWEST_RATE : 0));
    c->output = body;
    budget_hold(&c->server->budget, body);
}

static void on_output_taken(void *arg)
{
    struct http_connection *c = arg;

    if (c->phase == PHASE_SENDING)
        join_line(c, &c->server->sending);
}

static void on_part_sent(void *arg)
{
    struct http_connection *c = arg;

    if (c->phase != PHASE_SENDING)
        return;
    c->reading_time_ms = c->deadline - clock_now();
    enter(c, PHASE_SERVING, NEVER);
    sliced_reply_part_sent(c->request->sliced);
}

static void on_reply_sent(void *arg)
{
    struct http_connection *c = arg;

    enter(c, PHASE_REPLIED, NEVER);
    timer_defer(c->timer);
}

static void on_timer(void *arg)
{
    struct http_connection *c = arg;
    struct http_refusal refusal;

    switch (c->phase) {
    case PHASE_REPLIED:
        if (socket_unparsed(c->socket) > 0)
            on_input(c, 0);
        else
            enter(c, PHASE_IDLE, IDLE_TIME);
        break;
    case PHASE_HEAD:
    case PHASE_BODY:
        (void)http_refuse(&refusal, STATUS_TIMEOUT,
                          "the request's %s did not arrive within the limit",
                          c->phase == PHASE_HEAD ? "headers" : "body");
        turn_away(c, &refusal);
        break;
    default:
        socket_close(c->socket);
    }
}

static void on_opened(void *arg, struct http_socket *socket)
{
    struct http_connection *c = NEW(struct http_connection);
    struct http_server *server = arg;
    struct http_refusal refusal;

    c->server = server;
    c->socket = socket;
    c->timer = timer_new(on_timer, c);
    socket_own(socket, c);
    if (++server->figures.connections <= server->figures.max_connections ||
        connections_evict(server)) {
        enter(c, PHASE_IDLE, HEAD_TIME);
        return;
    }
    (void)http_refuse(&refusal, STATUS_UNAVAILABLE,
                      "the limit of %zu connections is reached; try again shortly",
                      server->figures.max_connections);
    turn_away(c, &refusal);
}

static void on_closed(void *arg)
{
    struct http_connection *c = arg;

    enter(c, PHASE_REPLIED, NEVER);
    c->server->figures.connections--;
    timer_free(c->timer);
    free(c);
}

const struct engine_events connection_events = {
    .opened = on_opened,
    .input = on_input,
    .request = on_request,
    .output_taken = on_output_taken,
    .part_sent = on_part_sent,
    .reply_sent = on_reply_sent,
    .closed = on_closed,
};

static void on_readable(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct http_connection *c = arg;
    char byte;
    ssize_t len = recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT);

    if (len > 0 || (len < 0 && errno == EAGAIN))
        c->hurry(c->hurry_arg);
    else
        socket_close(c->socket);
}

void connection_watch(struct http_connection *c, void (*hurry)(void *arg), void *arg)
{
    /* Not EV_CLOSED, which misses a reset and leaves the loop spinning on it. */
    c->readable =
        allocated(event_new(loop_base(), socket_descriptor(c->socket), EV_READ, on_readable, c));
    c->hurry = hurry;
    c->hurry_arg = arg;
    event_add(c->readable, NULL);
}

void connection_unwatch(struct http_connection *c)
{
    if (c->readable != NULL)
        event_free(c->readable);
    c->readable = NULL;
}
