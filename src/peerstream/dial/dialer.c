#include "peerstream/dial/dialer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "peerstream/calls.h"
#include "peerstream/dial/connector.h"
#include "peerstream/stream.h"
#include "peerstream/termination.h"

#define FAREWELL_TIMEOUT (10 * SECOND)
/* An election, or a balancer in front of a cluster, causes a few rounds of redirects. */
#define ORDINARY_REDIRECTS 15

struct dialer {
    struct peering *peering;
    struct timer *timer;
    struct backoff failures, redirects;
    struct dial_memory memory;
    char *hint; /* From a leader that stepped down. */

    /* During a round. */
    struct dial_route route;
    struct connector *connector;
    struct grpc_call *farewell;
};

/* A cluster that redirects is alive and will soon have a leader, so it is asked again sooner. */
static int64_t next_pause(struct dialer *dialer, bool redirected)
{
    return redirected ? backoff_next(&dialer->redirects, 20, SECOND)
                      : backoff_next(&dialer->failures, 100, 30 * SECOND);
}

static void end_round(struct dialer *dialer)
{
    if (dialer->farewell != NULL)
        grpc_call_cancel(dialer->farewell);
    connector_free(dialer->connector);
    route_fini(&dialer->route);
    dialer->farewell = NULL;
    dialer->connector = NULL;
}

void dialer_postpone(struct dialer *dialer, int64_t delay)
{
    end_round(dialer);
    dialer->peering->next_round = clock_now() + delay;
    timer_start(dialer->timer, delay);
}

void dialer_hurry(struct dialer *dialer)
{
    if (dialer->peering->next_round != 0)
        dialer_postpone(dialer, 0);
}

static void on_exhausted(void *arg, const struct error *err, bool redirected)
{
    struct dialer *dialer = arg;
    struct peering *peering = dialer->peering;
    bool news = !link_state_has_error(&peering->link_state, err->text);
    bool worth_a_warning = redirected ? dialer->redirects.failures == ORDINARY_REDIRECTS : news;

    log_throttled(worth_a_warning && peering_is_live(peering) ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG,
                  "peering %s: no link, and will keep trying: %s", peering->name, err->text);
    dialer_postpone(dialer, next_pause(dialer, redirected));
    link_state_change(peering, &(struct link_event){ LINK_NOT_REACHED, .cause = err->text });
}

static void on_farewell_closed(void *arg, const struct grpc_status *status)
{
    struct dialer *dialer = arg;
    bool told = status->code == GRPC_ABORTED || status->code == GRPC_PERMISSION_DENIED ||
                status->code == GRPC_INVALID_ARGUMENT;

    dialer->farewell = NULL;
    if (told && status->from_peer) {
        end_round(dialer);
        termination_drop_tombstone(dialer->peering);
    } else {
        connector_next(dialer->connector, status);
    }
}

static void say_farewell(struct dialer *dialer, struct grpc_channel *channel)
{
    static const struct grpc_handler handler = { .closed = on_farewell_closed };
    const struct peering *peering = dialer->peering;
    enum dialect dialect = peering_dialect(peering);
    Wire__Request subscription = WIRE__REQUEST__INIT;
    struct grpc_call *call = grpc_channel_call(channel, METHOD_STREAM_RESOURCES, NULL,
                                               FAREWELL_TIMEOUT, &handler, dialer);

    subscription.peer_id = peering->stored->dialing->peer_id;
    subscription.resource_url = (char *)resource_url(RESOURCE_ROOTS);
    send_open(call, peering);
    if (dialect == DIALECT_DRAFT)
        send_in_dialect(call, dialect, MESSAGE_OF(REQUEST, .request = &subscription));
    send_in_dialect(call, dialect, MESSAGE_OF(TERMINATED, .terminated = EMPTY_BODY));
    grpc_call_close_send(call);
    dialer->farewell = call;
}

static void on_stream_linked(void *arg)
{
    struct dialer *dialer = arg;

    dialer->memory.impatient_rounds = 0;
    end_round(dialer);
}

static void on_stream_failed(void *arg, const struct grpc_status *status, bool acked)
{
    struct dialer *dialer = arg;

    if (dialer->connector != NULL) {
        connector_next(dialer->connector, status);
        return;
    }
    if (acked)
        dialer->failures = dialer->redirects = (struct backoff){ 0 };
    dialer->hint = leader_hint(status);
    dialer_postpone(dialer, next_pause(dialer, status->code == GRPC_FAILED_PRECONDITION));
}

static void on_connected(void *arg, struct grpc_channel *channel, const char *address)
{
    static const struct stream_handler handler = { on_stream_linked, on_stream_failed };
    struct dialer *dialer = arg;

    if (peering_is_tombstone(dialer->peering))
        say_farewell(dialer, channel);
    else
        stream_dial(dialer->peering, channel, address, &handler, dialer);
}

static void begin_round(void *arg)
{
    static const struct connector_handler handler = { on_connected, on_exhausted };
    struct dialer *dialer = arg;
    struct error err;

    dialer->peering->next_round = 0;
    if (!route_init(&dialer->route, dialer->peering->ps, dialer->peering->stored, &err)) {
        on_exhausted(dialer, &err, false);
        return;
    }
    dialer->connector = connector_new(&dialer->route, &dialer->memory, &handler, dialer);
    connector_hint(dialer->connector, dialer->hint);
    replace_string(&dialer->hint, NULL);
}

void dialer_start(struct peering *peering)
{
    struct dialer *dialer = NEW(struct dialer);

    dialer->peering = peering;
    dialer->timer = timer_new(begin_round, dialer);
    peering->dialer = dialer;
    /* A stream may just have carried the Terminated. Let it land. */
    dialer_postpone(dialer, peering_is_tombstone(peering) ? next_pause(dialer, false) : 0);
}

void dialer_free(struct dialer *dialer)
{
    if (dialer == NULL)
        return;
    end_round(dialer);
    timer_free(dialer->timer);
    dialer->peering->dialer = NULL;
    dialer->peering->next_round = 0;
    free(dialer->memory.bad_hint);
    free(dialer->hint);
    free(dialer);
}
