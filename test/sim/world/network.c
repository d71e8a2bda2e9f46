#include "network.h"

#include <stdio.h>
#include <utlist.h>

#include "peerstream/message.h"
#include "timeline.h"

#define FRAME_HEADER 5
#define RETRANSMIT_DELAY 200
#define FINISH_GRACE (5 * SECOND)

struct grpc_server {
    int host;
    char address[24];
    bool listening;
    struct method {
        const char *path;
        grpc_method_fn *begin;
        void *arg;
    } methods[2];
    size_t method_count;
};

enum packet_kind {
    PACKET_HEADERS,
    PACKET_MESSAGE,
    PACKET_HALF_CLOSE,
    PACKET_STATUS,
};

struct packet {
    struct packet *prev, *next;
    enum packet_kind kind;
    struct buffer data; /* A message, a status's detail, or the extension's header. */
    size_t unsent, copied;
    struct grpc_status status;
    char message[512], detail_url[128];
};

struct grpc_call {
    struct grpc_call *other, *next_call;
    int host;
    unsigned number;
    const char *path;
    bool is_server, released, paused, severed, headers_sent;
    const struct grpc_handler *handler;
    void *arg;
    struct packet *outgoing, *incoming;
    size_t backlog, copied_backlog;
    int64_t last_data;
    char *extension;
    struct timer *transmit, *deliver, *deadline;
};

struct grpc_channel {
    int from, to; /* `to` is -1 for an address that no host has. */
    const struct grpc_channel_handler *handler;
    void *arg;
    struct timer *timer;
    int64_t give_up_at;
};

static struct grpc_server hosts[HOST_COUNT];
static struct wan wans[HOST_COUNT][HOST_COUNT];
static struct grpc_call *calls;
static unsigned call_count;
static network_tap_fn *listener;

void network_reset(network_tap_fn *tap)
{
    listener = tap;
    call_count = 0;
    for (int a = 0; a < HOST_COUNT; a++) {
        hosts[a] = (struct grpc_server){ .host = a };
        snprintf(hosts[a].address, sizeof(hosts[a].address), "host-%d:1", a);
        for (int b = 0; b < HOST_COUNT; b++)
            wans[a][b] = (struct wan){ .delay = 10, .window = MIB };
    }
}

struct wan *wan_between(int a, int b)
{
    return &wans[MIN(a, b)][MAX(a, b)];
}

const char *host_address(int host)
{
    return hosts[host].address;
}

struct tls_identity *host_identity(int host)
{
    return (struct tls_identity *)&hosts[host];
}

struct grpc_server *host_listen(int host)
{
    hosts[host].listening = true;
    hosts[host].method_count = 0;
    return &hosts[host];
}

void host_unlisten(int host)
{
    hosts[host].listening = false;
}

void grpc_server_add(struct grpc_server *server, const char *path, grpc_method_fn *begin, void *arg)
{
    server->methods[server->method_count++] = (struct method){ path, begin, arg };
}

static struct wan *wan_of(const struct grpc_call *call)
{
    return wan_between(call->host, call->other->host);
}

static void drop_packets(struct packet **list)
{
    struct packet *packet, *next;

    DL_FOREACH_SAFE(*list, packet, next) {
        buffer_fini(&packet->data);
        free(packet);
    }
    *list = NULL;
}

static struct packet *packet_new(enum packet_kind kind)
{
    struct packet *packet = NEW(struct packet);

    packet->kind = kind;
    return packet;
}

static struct packet *status_packet(const struct grpc_status *status, bool from_peer)
{
    struct packet *packet = packet_new(PACKET_STATUS);

    snprintf(packet->message, sizeof(packet->message), "%s",
             status->message ? status->message : "");
    packet->status = (struct grpc_status){ status->code, packet->message, .from_peer = from_peer };
    if (status->detail_url != NULL) {
        snprintf(packet->detail_url, sizeof(packet->detail_url), "%s", status->detail_url);
        buffer_append(&packet->data, status->detail.data, status->detail.len);
        packet->status.detail_url = packet->detail_url;
        packet->status.detail = buffer_bytes(&packet->data);
    }
    return packet;
}

static void enqueue(struct grpc_call *call, struct packet *packet, bool first)
{
    struct packet *later = call->outgoing;

    while (later != NULL && (!first || later->kind == PACKET_HEADERS ||
                             later->unsent < later->data.len + FRAME_HEADER))
        later = first ? later->next : NULL;
    if (later != NULL)
        DL_PREPEND_ELEM(call->outgoing, later, packet);
    else
        DL_APPEND(call->outgoing, packet);
    call->backlog += packet->unsent;
    call->copied_backlog += packet->copied;
    if (!timer_is_pending(call->transmit))
        timer_start(call->transmit, wan_of(call)->delay);
}

static void release(struct grpc_call *call)
{
    call->released = true;
    call->paused = false;
    drop_packets(&call->incoming);
    timer_stop(call->deadline);
}

/* Tells this end alone that its connection has gone. */
static void break_end(struct grpc_call *call, enum grpc_code code, const char *why)
{
    call->severed = call->other->severed = true;
    if (call->released)
        return;
    release(call);
    if (call->handler != NULL)
        call->handler->closed(call->arg, &(struct grpc_status){ .code = code, .message = why });
}

static void begin_method(struct grpc_call *call)
{
    const struct grpc_server *server = &hosts[call->host];

    for (size_t i = 0; server->listening && i < server->method_count; i++) {
        if (streq(server->methods[i].path, call->path)) {
            server->methods[i].begin(server->methods[i].arg, call);
            return;
        }
    }
    grpc_call_cancel(call);
}

static void hand_up(struct grpc_call *call, const struct packet *packet)
{
    if (packet->kind == PACKET_HEADERS) {
        replace_string(&call->extension, wan_of(call)->plain ? NULL : (char *)packet->data.data);
        if (call->is_server)
            begin_method(call);
        else if (call->handler->headers != NULL)
            call->handler->headers(call->arg);
    } else if (packet->kind == PACKET_MESSAGE && call->handler->message != NULL) {
        call->handler->message(call->arg, buffer_bytes(&packet->data));
    } else if (packet->kind == PACKET_HALF_CLOSE && call->handler->half_closed != NULL) {
        call->handler->half_closed(call->arg);
    } else if (packet->kind == PACKET_STATUS) {
        release(call);
        if (call->handler != NULL)
            call->handler->closed(call->arg, &packet->status);
    }
}

static void deliver(void *arg)
{
    struct grpc_call *call = arg;

    while (call->incoming != NULL && !call->paused && !call->released) {
        struct packet *packet = call->incoming;

        DL_DELETE(call->incoming, packet);
        packet->next = NULL;
        hand_up(call, packet);
        drop_packets(&packet);
    }
    if (call->released)
        drop_packets(&call->incoming);
}

static void carry(struct grpc_call *call, size_t budget)
{
    while (call->outgoing != NULL && budget > 0) {
        struct packet *packet = call->outgoing;
        size_t step = MIN(budget, packet->unsent);

        budget -= step;
        packet->unsent -= step;
        call->backlog -= step;
        wan_of(call)->bytes += step;
        if (step > 0)
            call->other->last_data = clock_now();
        if (packet->unsent > 0)
            return;
        call->copied_backlog -= packet->copied;
        DL_DELETE(call->outgoing, packet);
        DL_APPEND(call->other->incoming, packet);
    }
}

static void transmit(void *arg)
{
    struct grpc_call *call = arg;
    const struct wan *wan = wan_of(call);

    if (call->severed)
        return;
    if (wan->blocked || call->other->paused) {
        timer_start(call->transmit, RETRANSMIT_DELAY);
        return;
    }
    carry(call, wan->window);
    if (call->outgoing != NULL)
        timer_start(call->transmit, wan->delay);
    deliver(call->other);
    if (call->backlog == 0 && !call->released && call->handler && call->handler->drained)
        call->handler->drained(call->arg);
}

void grpc_call_cancel(struct grpc_call *call)
{
    static const struct grpc_status reset = {
        GRPC_CANCELLED, "the stream was reset", NULL, { 0 }, 0
    };

    release(call);
    drop_packets(&call->outgoing);
    enqueue(call, status_packet(&reset, false), false);
}

static void on_deadline(void *arg)
{
    struct grpc_call *call = arg;
    bool was_released = call->released;

    if (was_released && call->outgoing == NULL)
        return;
    grpc_call_cancel(call);
    if (!was_released)
        call->handler->closed(call->arg, &(struct grpc_status){ .code = GRPC_DEADLINE_EXCEEDED,
                                                                .message = "no answer in time" });
}

void grpc_call_close_send(struct grpc_call *call)
{
    enqueue(call, packet_new(PACKET_HALF_CLOSE), false);
}

void grpc_call_finish(struct grpc_call *call, const struct grpc_status *status)
{
    if (call->is_server)
        enqueue(call, status_packet(status, true), false);
    else
        grpc_call_close_send(call);
    release(call);
    timer_start(call->deadline, FINISH_GRACE);
}

void grpc_call_send_headers(struct grpc_call *call, const struct grpc_metadata *metadata)
{
    struct packet *packet = packet_new(PACKET_HEADERS);

    if (metadata != NULL)
        buffer_printf(&packet->data, "%s", metadata->value);
    call->headers_sent = true;
    enqueue(call, packet, false);
}

static void send_message(struct grpc_call *call, struct bytes head, const struct blob *tail,
                         bool first)
{
    struct packet *packet = packet_new(PACKET_MESSAGE);

    if (call->released)
        abort();
    if (!call->headers_sent)
        grpc_call_send_headers(call, NULL);
    buffer_append(&packet->data, head.data, head.len);
    if (tail != NULL)
        buffer_append(&packet->data, tail->data, tail->len);
    packet->unsent = packet->data.len + FRAME_HEADER;
    packet->copied = head.len + FRAME_HEADER;
    if (listener != NULL && streq(call->path, METHOD_STREAM_RESOURCES))
        listener(call->host, call->other->host, call->number, buffer_bytes(&packet->data));
    enqueue(call, packet, first);
}

void grpc_call_send(struct grpc_call *call, struct bytes head, struct blob *tail)
{
    send_message(call, head, tail, false);
}

void grpc_call_send_first(struct grpc_call *call, struct bytes message)
{
    send_message(call, message, NULL, true);
}

void grpc_call_send_message(struct grpc_call *call, const void *message)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, message);
    send_message(call, buffer_bytes(&packed), NULL, false);
    buffer_fini(&packed);
}

void grpc_call_attach(struct grpc_call *call, const struct grpc_handler *handler, void *arg)
{
    call->handler = handler;
    call->arg = arg;
}

size_t grpc_call_backlog(const struct grpc_call *call)
{
    return call->backlog;
}

size_t grpc_call_copied_backlog(const struct grpc_call *call)
{
    return call->copied_backlog;
}

void grpc_call_pause(struct grpc_call *call)
{
    call->paused = true;
}

void grpc_call_resume(struct grpc_call *call)
{
    call->paused = false;
    timer_defer(call->deliver);
}

void grpc_call_trust(struct grpc_call *call UNUSED, size_t max_message UNUSED)
{
}

int64_t grpc_call_last_data(const struct grpc_call *call)
{
    return call->last_data;
}

const char *grpc_call_metadata(const struct grpc_call *call, const char *name)
{
    if (streq(name, "user-agent"))
        return "peerstream/" PEERSTREAM_VERSION;
    return streq(name, EXTENSION_HEADER) ? call->extension : NULL;
}

const struct tls_chain *grpc_call_peer_chain(const struct grpc_call *call)
{
    return (const struct tls_chain *)&hosts[call->other->host];
}

void grpc_call_forget_headers(struct grpc_call *call UNUSED)
{
}

const char *grpc_call_peer_address(const struct grpc_call *call)
{
    return host_address(call->other->host);
}

bool grpc_call_is_mutual(const struct grpc_call *call UNUSED)
{
    return true;
}

static struct grpc_call *call_new(int host, const char *path)
{
    struct grpc_call *call = NEW(struct grpc_call);

    call->host = host;
    call->path = path;
    call->number = call_count;
    call->last_data = clock_now();
    call->transmit = timer_new(transmit, call);
    call->deliver = timer_new(deliver, call);
    call->deadline = timer_new(on_deadline, call);
    LL_PREPEND2(calls, call, next_call);
    return call;
}

struct grpc_call *grpc_channel_call(struct grpc_channel *channel, const char *path,
                                    const struct grpc_metadata *metadata, int64_t timeout_ms,
                                    const struct grpc_handler *handler, void *arg)
{
    struct grpc_call *client = call_new(channel->from, path), *server = call_new(channel->to, path);

    call_count++;
    client->other = server;
    server->other = client;
    server->is_server = true;
    grpc_call_attach(client, handler, arg);
    grpc_call_send_headers(client, metadata);
    if (timeout_ms > 0)
        timer_start(client->deadline, timeout_ms);
    return client;
}

static void connect_step(void *arg)
{
    struct grpc_channel *channel = arg;
    bool blocked = channel->to >= 0 && wan_between(channel->from, channel->to)->blocked;
    struct error err;

    if (blocked && clock_now() < channel->give_up_at) {
        timer_start(channel->timer, SECOND);
    } else if (!blocked && channel->to >= 0 && hosts[channel->to].listening) {
        channel->handler->ready(channel->arg);
    } else {
        error_set(&err, ERR_UNAVAILABLE, blocked ? "timed out" : "connection refused");
        channel->handler->failed(channel->arg, GRPC_STEP_CONNECT, &err);
    }
}

struct grpc_channel *grpc_channel_open(const struct grpc_channel_options *options,
                                       const struct grpc_channel_handler *handler, void *arg)
{
    struct grpc_channel *channel = NEW(struct grpc_channel);

    *channel = (struct grpc_channel){
        .from = ((const struct grpc_server *)options->identity)->host,
        .to = HOST_COUNT - 1,
        .handler = handler,
        .arg = arg,
        .timer = timer_new(connect_step, channel),
        .give_up_at = clock_now() + options->connect_timeout_ms,
    };
    while (channel->to >= 0 && !streq(hosts[channel->to].address, options->address))
        channel->to--;
    if (channel->to >= 0)
        wan_between(channel->from, channel->to)->dials++;
    if (handler != NULL)
        timer_start(channel->timer,
                    channel->to >= 0 ? 4 * wan_between(channel->from, channel->to)->delay : 0);
    return channel;
}

bool grpc_channel_is_mutual(const struct grpc_channel *channel UNUSED)
{
    return true;
}

void grpc_channel_close(struct grpc_channel *channel)
{
    if (channel != NULL)
        timer_free(channel->timer);
    free(channel);
}

void network_cut(int a, int b, enum cut cut)
{
    struct grpc_call *call;

    LL_FOREACH2(calls, call, next_call) {
        if (call->host != a || call->other->host != b)
            continue;
        call->severed = call->other->severed = true;
        if (cut != CUT_SILENT)
            break_end(call, GRPC_UNAVAILABLE, "connection reset");
        if (cut == CUT_RESET)
            break_end(call->other, GRPC_UNAVAILABLE, "connection reset");
    }
}

void network_fini(void)
{
    struct grpc_call *call, *next;

    LL_FOREACH_SAFE2(calls, call, next, next_call) {
        drop_packets(&call->outgoing);
        drop_packets(&call->incoming);
        timer_free(call->transmit);
        timer_free(call->deliver);
        timer_free(call->deadline);
        free(call->extension);
        free(call);
    }
    calls = NULL;
}
