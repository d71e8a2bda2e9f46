#include "tunnel/opening.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/pb.h"
#include "cluster/cluster.h"
#include "net/dial.h"
#include "net/listen.h"
#include "tunnel/account.h"
#include "tunnel/choice.h"
#include "tunnel/proxy_header.h"
#include "tunnel/trail.h"
#include "tunnel/trunk.h"
#include "tunnel/wire.h"

/* Long enough for one lost SYN, if another instance is next; and long if none is. */
#define CONNECT_TIMEOUT_WITH_OTHERS (2 * SECOND)
#define CONNECT_TIMEOUT (10 * SECOND)
#define CONNECTING_LIMIT (20 * SECOND) /* After which no further instance is tried. */
#define MAX_TRIED 256
#define ANSWER_TIMEOUT (CONNECTING_LIMIT + CONNECT_TIMEOUT + 5 * SECOND)

struct opening {
    struct arena arena;
    Tunnel__Request *request; /* NULL until it has come. */
    const char **origins;     /* The peers to try, the present one first. NULL is ourselves. */
    size_t origins_left;
    uint32_t hops_told; /* By the peer. The request adds those that only a trail shows. */
    bool wants_proxy_header;
    struct timer *timer;

    /* With the present origin. */
    int64_t started_at;
    bool has_tried_again;
    struct trunk_wait wait;
    struct dial *dial;
    const char *address;
    struct tcp_end target;
    struct map tried;
};

static void try_origins(struct flow *flow);

static void stop_attempt(struct opening *opening)
{
    partner_stop_waiting(&opening->wait);
    dial_cancel(opening->dial);
    opening->dial = NULL;
    timer_stop(opening->timer);
}

void opening_end(struct flow *flow)
{
    struct opening *opening = flow->opening;

    if (opening == NULL)
        return;
    stop_attempt(opening);
    timer_free(opening->timer);
    map_fini(&opening->tried, NULL);
    arena_fini(&opening->arena);
    free(opening);
    flow->opening = NULL;
}

bool opening_is_dialing(const struct flow *flow)
{
    return flow->opening != NULL && flow->opening->dial != NULL;
}

/* The outcome. */

static void answer(struct flow *flow, const Tunnel__Refusal *refusal)
{
    struct fields headers = { 0 };

    if (flow->near.kind != SIDE_STREAM)
        return;
    wire_write_answer(&headers, refusal);
    h2_stream_respond(&flow->near.stream, &headers, refusal == NULL);
    fields_fini(&headers);
    if (refusal != NULL)
        h2_stream_let_go(&flow->near.stream); /* A reset would discard the answer. */
}

/* It promises that no service has had any of the client's bytes. Where in doubt, flow_fail(). */
static void refuse(struct flow *flow, const struct flow_failure *why, bool try_again)
{
    Tunnel__Refusal refusal = wire_refusal(why, try_again);

    answer(flow, &refusal);
    flow_fail(flow, why);
}

static void succeed(struct flow *flow)
{
    account_note_opened(flow->inbound);
    account_note_opened(flow->outbound);
    answer(flow, NULL);
    flow_begin(flow);
}

/* False if it was the last, and the flow has ended. */
static bool leave_origin(struct flow *flow, const struct flow_failure *why)
{
    struct opening *opening = flow->opening;

    if (--opening->origins_left == 0) {
        refuse(flow, why, false);
        return false;
    }
    stop_attempt(opening);
    flow_detach_far(flow);
    account_note_failure(flow->outbound, why);
    account_leave(&flow->outbound);
    opening->origins++;
    return true;
}

static void give_up_origin(struct flow *flow, const struct flow_failure *why)
{
    if (leave_origin(flow, why))
        try_origins(flow);
}

static void open_far_window(struct flow *flow)
{
    struct account *payer = flow->outbound ? flow->outbound : flow->inbound;

    window_init(&flow->far.window, &flow->tunnels->budget, &payer->partner->share);
}

/* By way of a data connection. */

static void send_request(struct flow *flow, struct trunk *trunk)
{
    Tunnel__Request request = *flow->opening->request;
    struct fields headers = { 0 };

    request.hops++;
    request.peer = trunk->partner->name ? "" : (char *)flow->opening->origins[0];
    if (flow->inbound != NULL) /* To its origin, the instance is not a relayed one. */
        request.origin = "";
    wire_write_request(&headers, &request);
    trunk_note_use(trunk);
    timer_start(flow->opening->timer, ANSWER_TIMEOUT);
    side_attach_stream(&flow->far, trunk);
    open_far_window(flow);
    h2_stream_request(&flow->far.stream, &headers);
    h2_stream_credit(&flow->far.stream, window_open(&flow->far.window));
    fields_fini(&headers);
    flow_send_early(flow);
}

static bool pass_to(struct flow *flow, struct partner *partner, struct flow_failure *why)
{
    struct opening *opening = flow->opening;
    struct trunk *trunk = partner_trunk(partner);
    int64_t patience;

    if (trunk != NULL) {
        send_request(flow, trunk);
        return true;
    }
    if (!partner_seek_trunk(partner, &patience, why))
        return false;
    if (partner->failure != NULL && opening->origins_left > 1) {
        *why = *partner->failure;
        return false;
    }
    partner_await(partner, &opening->wait, flow);
    timer_start(opening->timer, opening->started_at + patience - clock_now());
    return true;
}

/* By way of a socket. */

static bool count_hops(const struct flow *flow, struct error *err)
{
    Tunnel__Request *request = flow->opening->request;

    request->hops = flow->opening->hops_told +
                    trail_hops(flow->tunnels, (const struct tcp_end *)request->client.data,
                               (const struct tcp_end *)request->listener.data);
    return request->hops < MAX_HOPS ||
           failure(err, ERR_CONFLICT,
                   "it runs in a loop: an instance of %s has the address of a listener or tunnel "
                   "port that leads back to it",
                   request->service);
}

static bool may_connect(void *arg, const struct sockaddr *target, struct error *err)
{
    const struct flow *flow = arg;
    const char *origin = flow->opening->origins[0];

    flow->opening->target = tcp_end_of(target);
    /* Again, since a request can come in the same turn as the news that its client has connected.
     */
    return count_hops(flow, err) && choice_allows(flow->tunnels, origin, target, err);
}

/* An empty socket takes so little whole. */
static bool send_proxy_header(const struct flow *flow, int fd)
{
    const Tunnel__Request *request = flow->opening->request;
    struct buffer header = { 0 };

    proxy_header_write(&header, (const struct tcp_end *)request->client.data,
                       (const struct tcp_end *)request->listener.data, flow->inbound->tally.peer);

    bool is_sent = send(fd, header.data, header.len, MSG_NOSIGNAL) == (ssize_t)header.len;
    buffer_fini(&header);
    return is_sent;
}

static void on_connected(struct flow *flow, int fd)
{
    const struct opening *opening = flow->opening;
    struct flow_failure why;

    tunnel_tune_socket(fd);
    side_attach_socket(&flow->far, fd);
    open_far_window(flow);
    if (listen_is_reserved(fd)) {
        (void)flow_failure(&why, FLOW_LIMIT,
                           "the exporter has few file descriptors left; raise its open-file limit");
        give_up_origin(flow, &why);
    } else if (opening->wants_proxy_header && !send_proxy_header(flow, fd)) {
        (void)flow_failure(&why, FLOW_CONNECT_FAILED, "%s hung up at once", opening->address);
        give_up_origin(flow, &why);
    } else {
        trail_leave(flow, &opening->target, opening->request->hops);
        succeed(flow);
    }
}

static bool attempt(struct flow *flow, struct flow_failure *why);

static void on_dialed(void *arg, const struct dial_result *result)
{
    struct flow *flow = arg;
    struct opening *opening = flow->opening;
    bool is_forbidden = result->err.kind == ERR_DENIED;
    struct flow_failure why, no_other;

    opening->dial = NULL;
    if (result->fd >= 0) {
        on_connected(flow, result->fd);
        return;
    }
    if (result->err.kind == ERR_CONFLICT) {
        give_up_origin(flow, &(struct flow_failure){ FLOW_LOOP, result->err });
        return;
    }
    if (!is_forbidden && !result->refused)
        pools_shun(&flow->tunnels->pools, opening->address);
    map_put(&opening->tried, opening->address, opening);
    (void)flow_failure(&why, is_forbidden ? FLOW_FORBIDDEN_ADDRESS : FLOW_CONNECT_FAILED, "%s: %s",
                       opening->address, result->err.text);
    if (map_count(&opening->tried) == MAX_TRIED ||
        clock_now() - opening->started_at >= CONNECTING_LIMIT || !attempt(flow, &no_other))
        give_up_origin(flow, &why);
}

/* Choosing. */

/* If it returns true, the flow may have moved on, or ended. */
static bool attempt(struct flow *flow, struct flow_failure *why)
{
    struct tunnels *tunnels = flow->tunnels;
    struct opening *opening = flow->opening;
    const struct choice_terms terms = { opening->origins[0], opening->request,
                                        flow->inbound != NULL, &opening->tried };
    struct choice choice;

    if (tunnels->draining)
        return flow_failure(why, FLOW_DRAINING, "the gateway is shutting down");
    if (!choice_make(tunnels, &terms, &choice, why))
        return false;
    if (choice.by_tunnel)
        return pass_to(
            flow, cluster_is_leader(tunnels->cluster) ? flow->outbound->partner : tunnels->members,
            why);
    opening->address = arena_strdup(&opening->arena, choice.address.text);
    opening->dial = dial_start_guarded(
        opening->address, choice.has_others ? CONNECT_TIMEOUT_WITH_OTHERS : CONNECT_TIMEOUT,
        may_connect, on_dialed, flow);
    return true;
}

static void try_origins(struct flow *flow)
{
    struct opening *opening = flow->opening;
    struct flow_failure why;

    do {
        const char *origin = opening->origins[0];

        if (origin != NULL)
            flow->outbound = account_join(partner_named(flow->tunnels, origin),
                                          opening->request->service, false);
        opening->started_at = clock_now();
        opening->has_tried_again = false;
        map_fini(&opening->tried, NULL);
    } while (!attempt(flow, &why) && leave_origin(flow, &why));
}

static void attempt_afresh(struct flow *flow)
{
    struct flow_failure why;

    stop_attempt(flow->opening);
    flow_detach_far(flow);
    if (!attempt(flow, &why))
        give_up_origin(flow, &why);
}

/* None of the client's bytes has reached a service, so it is safe to send them elsewhere. */
static void on_refused(struct flow *flow, const struct flow_failure *why, bool try_again)
{
    struct opening *opening = flow->opening;

    if (!try_again || opening->has_tried_again) {
        give_up_origin(flow, why);
        return;
    }
    opening->has_tried_again = true;
    opening->started_at = clock_now();
    attempt_afresh(flow);
}

void opening_on_trunk(struct flow *flow, const struct flow_failure *why)
{
    if (why != NULL)
        give_up_origin(flow, why);
    else
        attempt_afresh(flow);
}

void opening_on_lost(struct flow *flow, const struct flow_failure *why, bool was_unseen)
{
    if (was_unseen || (flow->sent_early == 0 && !flow->far.sent_end))
        on_refused(flow, why, true);
    else
        flow_fail(flow, why);
}

static void on_timeout(void *arg)
{
    struct flow *flow = arg;
    struct partner *awaited = flow->opening->wait.partner;
    struct flow_failure why;

    if (awaited != NULL) {
        (void)flow_failure(&why, FLOW_NO_LINK,
                           "no data connection was made in time; see `peering diagnose`, and the "
                           "log of the side that dials");
        partner_note_failure(awaited, &why);
        give_up_origin(flow, &why);
    } else {
        (void)flow_failure(&why, FLOW_NO_LINK, "the request for it was never answered");
        flow_fail(flow, &why);
    }
}

/* Beginning. */

void opening_expect(struct flow *flow)
{
    flow->opening = NEW(struct opening);
    flow->opening->timer = timer_new(on_timeout, flow);
}

static void start(struct flow *flow, const char *const *origins, size_t count)
{
    struct opening *opening = flow->opening;

    opening->origins = ARENA_ARRAY(&opening->arena, const char *, count);
    opening->origins_left = count;
    for (size_t i = 0; i < count; i++)
        opening->origins[i] = origins[i] ? arena_strdup(&opening->arena, origins[i]) : NULL;
    try_origins(flow);
}

void opening_for_client(struct flow *flow, const struct tunnel_target *target)
{
    struct tcp_end client = tcp_end_remote(side_socket(&flow->near));
    struct tcp_end listener = tcp_end_local(side_socket(&flow->near));

    opening_expect(flow);

    struct arena *arena = &flow->opening->arena;
    Tunnel__Request *request = flow->opening->request = ARENA_NEW(arena, Tunnel__Request);
    tunnel__request__init(request);
    request->service = arena_strdup(arena, target->service);
    if (target->instance != NULL) {
        request->node = arena_strdup(arena, target->node);
        request->instance = arena_strdup(arena, target->instance);
        request->origin = arena_strdup(arena, target->origin);
    }
    if (target->port_name != NULL)
        request->port_name = arena_strdup(arena, target->port_name);
    request->client =
        pb_binary(bytes_of(arena_copy(arena, &client, sizeof(client)), sizeof(client)));
    request->listener =
        pb_binary(bytes_of(arena_copy(arena, &listener, sizeof(listener)), sizeof(listener)));
    start(flow, (const char *const *)target->peers, target->peer_count);
}

static bool admit(struct flow *flow, struct partner *from, struct permit *permit,
                  struct flow_failure *why)
{
    const struct tunnels *tunnels = flow->tunnels;
    Tunnel__Request *request = flow->opening->request;
    bool is_permitted = choice_permit(tunnels, from->name, request->service, permit, why);
    /* A pattern may cover any name, so only those in the catalog get a tally. */
    const struct service *known = permit->service
                                      ? permit->service
                                      : catalog_service(tunnels->catalog, NULL, request->service);

    flow->inbound = account_join(from, known ? known->name : UNKNOWN_SERVICE, true);
    if (!is_permitted)
        return false;
    request->service = flow->inbound->tally.service;
    flow->opening->hops_told = MIN(request->hops, MAX_HOPS);
    if (!count_hops(flow, &why->err)) {
        why->cause = FLOW_LOOP;
        return false;
    }
    if (from->open_flows[true] > tunnels->options.max_flows)
        return flow_failure(why, FLOW_LIMIT, "%s has %zu flows open, which is --max-flows",
                            from->name, tunnels->options.max_flows);
    flow->opening->wants_proxy_header = permit->proxy_protocol;
    return true;
}

static void on_request(struct flow *flow, const struct fields *headers)
{
    struct opening *opening = flow->opening;
    const struct trunk *trunk = trunk_of(flow->near.stream.connection);
    struct flow_failure why = { .cause = FLOW_NO_RIGHT };
    struct permit permit;

    opening->request = wire_read_request(headers, &opening->arena, &why.err);
    if (opening->request == NULL) {
        error_prefix(&why.err, "the request cannot be read");
        refuse(flow, &why, false);
    } else if (trunk->is_retired) {
        (void)flow_failure(&why, FLOW_DRAINING, "the gateway is closing this data connection");
        refuse(flow, &why, true);
    } else if (trunk->partner->name == NULL) {
        start(flow, &(const char *){ opening->request->peer }, 1);
    } else if (!admit(flow, trunk->partner, &permit, &why)) {
        refuse(flow, &why, false);
    } else {
        start(flow, &permit.origin, 1);
    }
}

static void on_answer(struct flow *flow, const struct fields *headers)
{
    const Tunnel__Refusal *refusal = wire_read_answer(headers, &flow->opening->arena);
    struct trunk *trunk = trunk_of(flow->far.stream.connection);
    struct flow_failure why;

    if (refusal == NULL) {
        succeed(flow);
        return;
    }
    wire_read_refusal(refusal, &why);
    if (trunk->partner->name != NULL)
        error_prefix(&why.err, "%s answered", trunk->partner->name);
    if (refusal->try_again)
        trunk_retire(trunk);
    on_refused(flow, &why, refusal->try_again);
}

void opening_on_headers(struct side *side, const struct fields *headers)
{
    struct flow *flow = side->flow;

    if (flow->opening == NULL)
        return;
    if (side == &flow->far)
        on_answer(flow, headers);
    else if (flow->opening->request == NULL)
        on_request(flow, headers);
}
