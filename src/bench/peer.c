#include "bench/peer.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/loop.h"
#include "grpc/unary.h"
#include "peerstream/message.h"

#define REDIAL_MS 100 /* And up to nine times as much again. */

static void on_redial(void *arg)
{
    peer_dial(arg);
}

void peer_init(struct peer *peer, struct fleet *fleet, const char *id, const char *secret)
{
    *peer = (struct peer){
        .fleet = fleet,
        .id = xstrdup(id),
        .secret = xstrdup(secret),
        .redial = timer_new(on_redial, peer),
        .versions = xcalloc(MAX(fleet->workload.shape.services, 1), sizeof(*peer->versions)),
    };
}

void peer_fini(struct peer *peer)
{
    peer_hang_up(peer);
    timer_free(peer->redial);
    free(peer->id);
    free(peer->secret);
    free(peer->versions);
}

static bool is_current(const struct peer *peer)
{
    return peer->answered && peer->missing == 0;
}

void peer_hang_up(struct peer *peer)
{
    if (peer->fleet == NULL)
        return;
    peer->fleet->current -= is_current(peer);
    timer_stop(peer->redial);
    grpc_unary_cancel(peer->exchange);
    if (peer->stream != NULL)
        grpc_call_cancel(peer->stream);
    grpc_channel_close(peer->channel);
    peer->exchange = NULL;
    peer->stream = NULL;
    peer->channel = NULL;
    peer->answered = false;
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct peer *peer = arg;
    struct fleet *fleet = peer->fleet;
    bool refused = status->from_peer &&
                   (status->code == GRPC_PERMISSION_DENIED ||
                    status->code == GRPC_INVALID_ARGUMENT || status->code == GRPC_ABORTED);

    error_set(refused ? &fleet->run->fatal : &fleet->trouble, ERR_UNAVAILABLE, "%s%s: %s",
              refused ? "the hub refused a peer with " : "", grpc_code_name(status->code),
              status->message);
    if (peer->answered)
        fleet->tally.lost_streams++;
    else
        fleet->tally.failed_dials++;
    peer->stream = NULL;
    peer->failures++;
    peer_hang_up(peer);
    if (fleet->redials && !refused)
        timer_start(peer->redial, REDIAL_MS + (int64_t)random_below(9 * REDIAL_MS));
}

static void time_arrival(struct fleet_tally *tally)
{
    if (tally->began_us == 0)
        return;
    tally->last_us = clock_now_us();
    samples_add(&tally->latency, tally->last_us - tally->began_us);
}

static void note_if_current(struct peer *peer)
{
    struct fleet *fleet = peer->fleet;

    if (!is_current(peer))
        return;
    fleet->current++;
    time_arrival(&fleet->tally);
    if (fleet->next_to_dial < fleet->count)
        peer_dial(&fleet->peers[fleet->next_to_dial++]);
}

void peer_expect_change(struct peer *peer, size_t service)
{
    if (peer->versions[service] != peer->fleet->workload.services[service].version)
        return;
    peer->fleet->current -= is_current(peer);
    peer->missing++;
}

static void send_request(const struct peer *peer, const char *url, char *nonce)
{
    Wire__Request request = WIRE__REQUEST__INIT;

    request.resource_url = (char *)url;
    if (nonce != NULL)
        request.nonce = nonce;
    else
        request.peer_id = peer->id;
    grpc_call_send_message(peer->stream, MESSAGE_OF(REQUEST, .request = &request));
}

void peer_respond(struct peer *peer, struct blob *tail)
{
    struct buffer head = { 0 };
    char nonce[9];

    if (peer->stream == NULL)
        return;
    snprintf(nonce, sizeof(nonce), "%08x", ++peer->nonce);
    response_head(&head, DIALECT_RELEASED, nonce, tail);
    grpc_call_send(peer->stream, buffer_bytes(&head), tail);
    buffer_fini(&head);
}

static void on_request(struct peer *peer, const Wire__Request *request)
{
    struct fleet *fleet = peer->fleet;
    enum resource_type type = resource_type_of(request->resource_url);

    if (request->error != NULL) {
        error_set(&fleet->run->fatal, ERR_INVALID, "the hub sent a NACK: %s",
                  request->error->message);
    } else if (is_empty(request->nonce)) {
        if (type == RESOURCE_ROOTS || type == RESOURCE_LIST)
            peer_respond(peer, type == RESOURCE_ROOTS ? fleet->trust_bundle : fleet->empty_list);
    } else if (type == RESOURCE_SERVICE) {
        fleet->tally.acks++;
        time_arrival(&fleet->tally);
    }
}

static void on_service(struct peer *peer, const Wire__Response *response, size_t size)
{
    struct workload *workload = &peer->fleet->workload;
    size_t service = workload_find(workload, pb_bytes(response->resource_id));

    if (service == NO_SERVICE || response->resource == NULL)
        return;
    uint32_t version = workload->services[service].version;

    peer->fleet->tally.services++;
    peer->fleet->tally.service_bytes += size;
    if (peer->versions[service] == version ||
        !workload_verify(workload, service, pb_bytes(response->resource->value)))
        return;
    peer->versions[service] = version;
    peer->missing--;
    note_if_current(peer);
}

size_t peer_missed_heartbeats(const struct peer *peer, int64_t now_us)
{
    int64_t interval_us = peer->fleet->run->options->heartbeat_interval_ms * 1000;

    return (size_t)MAX((now_us - peer->last_heartbeat_us - interval_us / 2) / interval_us, 0);
}

static void on_heartbeat(struct peer *peer)
{
    struct fleet_tally *tally = &peer->fleet->tally;
    int64_t now_us = clock_now_us();

    if (peer->last_heartbeat_us == 0) {
        peer->fleet->beating++;
    } else {
        tally->heartbeats++;
        tally->missed_heartbeats += peer_missed_heartbeats(peer, now_us);
        samples_add(&tally->gaps, now_us - peer->last_heartbeat_us);
    }
    peer->last_heartbeat_us = now_us;
    grpc_call_send_message(peer->stream, MESSAGE_OF(HEARTBEAT, .heartbeat = EMPTY_BODY));
}

static void handle(struct peer *peer, const Wire__Message *message, size_t size)
{
    if (!peer->answered) {
        peer->answered = true;
        grpc_call_forget_headers(peer->stream);
        note_if_current(peer);
    }
    if (message->body_case == WIRE__MESSAGE__BODY_HEARTBEAT) {
        on_heartbeat(peer);
    } else if (message->body_case == WIRE__MESSAGE__BODY_REQUEST) {
        on_request(peer, message->request);
    } else if (message->body_case == WIRE__MESSAGE__BODY_RESPONSE) {
        if (resource_type_of(message->response->resource_url) == RESOURCE_SERVICE)
            on_service(peer, message->response, size);
        send_request(peer, message->response->resource_url, message->response->nonce);
    }
}

static void on_message(void *arg, struct bytes data)
{
    struct peer *peer = arg;
    struct arena arena = { 0 };
    struct error err;
    const Wire__Message *message = message_decode(&arena, DIALECT_RELEASED, data, &err);

    if (message != NULL)
        handle(peer, message, data.len);
    else
        error_set(&peer->fleet->run->fatal, err.kind, "the hub sent a bad message: %s", err.text);
    arena_fini(&arena);
}

static void open_stream(struct peer *peer)
{
    static const struct grpc_handler handler = { .message = on_message, .closed = on_closed };
    Wire__Remote remote = WIRE__REMOTE__INIT;
    Wire__Open open = WIRE__OPEN__INIT;

    remote.datacenter = "bench";
    open.peer_id = peer->id;
    open.stream_secret = peer->secret;
    open.remote = &remote;
    peer->stream =
        grpc_channel_call(peer->channel, METHOD_STREAM_RESOURCES, NULL, 0, &handler, peer);
    grpc_call_send_message(peer->stream, MESSAGE_OF(OPEN, .open = &open));
    for (int type = 0; type < RESOURCE_UNKNOWN; type++)
        send_request(peer, resource_url((enum resource_type)type), NULL);
}

static void on_exchanged(void *arg, const struct grpc_status *status, const void *reply)
{
    struct peer *peer = arg;
    const Wire__ExchangeReply *exchange = reply;

    peer->exchange = NULL;
    if (exchange == NULL) {
        on_closed(peer, status);
        return;
    }
    replace_string(&peer->secret, exchange->stream_secret);
    peer->exchanged = true;
    open_stream(peer);
}

static void exchange_secret(struct peer *peer)
{
    Wire__ExchangeRequest request = WIRE__EXCHANGE_REQUEST__INIT;
    struct grpc_unary_request call = {
        .path = METHOD_EXCHANGE_SECRET,
        .message = &request,
        .reply_type = &wire__exchange_reply__descriptor,
    };

    request.peer_id = peer->id;
    request.establishment_secret = peer->secret;
    peer->exchange = grpc_unary_start(peer->channel, &call, on_exchanged, peer);
}

void peer_dial(struct peer *peer)
{
    static const struct grpc_channel_handler calls_tell_all = { 0 };
    const struct fleet *fleet = peer->fleet;
    struct grpc_channel_options options = fleet->channel;

    /* In a cluster, trying each member in turn finds the leader. */
    options.address = fleet->hub.addresses[peer->failures % fleet->hub.address_count];
    peer->channel = grpc_channel_open(&options, &calls_tell_all, peer);
    peer->missing = fleet->workload.shape.services;
    memset(peer->versions, 0, peer->missing * sizeof(*peer->versions));
    if (peer->exchanged)
        open_stream(peer);
    else
        exchange_secret(peer);
}
