#include "peerstream/dial/dialer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "peerstream/bulletin.h"
#include "peerstream/calls.h"
#include "peerstream/stream.h"
#include "peerstream/upkeep.h"

#define FAREWELL_TIMEOUT (10 * SECOND)
/* An election, or a balancer in front of a cluster, causes a few rounds of redirects. */
#define ORDINARY_REDIRECTS 15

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
    dialer->next_round = clock_now() + delay;
    timer_start(dialer->timer, delay);
}

void dialer_hurry(struct dialer *dialer)
{
    if (dialer->next_round != 0)
        dialer_postpone(dialer, 0);
}

static void on_exhausted(void *arg, const struct error *err, bool redirected)
{
    struct dialer *dialer = arg;
    struct peering *peering = dialer->peering;
    bool news = peering_set_error(peering, err->text);
    bool worth_a_warning = redirected ? dialer->redirects.failures == ORDINARY_REDIRECTS : news;

    log_throttled(worth_a_warning && peering_is_live(peering) ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG,
                  "peering %s: no link, and will keep trying: %s", peering->name, err->text);
    dialer->failed_rounds++;
    dialer_postpone(dialer, next_pause(dialer, redirected));
    if (news)
        bulletin_announce(peering);
}

static void on_farewell_closed(void *arg, const struct grpc_status *status)
{
    struct dialer *dialer = arg;
    bool told = status->code == GRPC_ABORTED || status->code == GRPC_PERMISSION_DENIED ||
                status->code == GRPC_INVALID_ARGUMENT;

    dialer->farewell = NULL;
    if (told && status->from_peer) {
        end_round(dialer);
        upkeep_drop_tombstone(dialer->peering);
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

static void on_connected(void *arg, struct grpc_channel *channel, const char *address)
{
    struct dialer *dialer = arg;

    if (peering_is_tombstone(dialer->peering))
        say_farewell(dialer, channel);
    else
        stream_dial(dialer->peering, channel, address);
}

static void begin_round(void *arg)
{
    static const struct connector_handler handler = { on_connected, on_exhausted };
    struct dialer *dialer = arg;
    struct error err;

    dialer->next_round = 0;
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
    free(dialer->memory.bad_hint);
    free(dialer->hint);
    free(dialer);
}

void dialer_stream_linked(struct dialer *dialer)
{
    replace_string(&dialer->peering->good_address, dialer->peering->stream->address);
    dialer->memory.impatient_rounds = 0;
    end_round(dialer);
}

void dialer_stream_ended(struct dialer *dialer, const struct grpc_status *status, bool acked)
{
    if (dialer->connector != NULL) {
        connector_next(dialer->connector, status);
        return;
    }
    if (acked)
        dialer->failures = dialer->redirects = (struct backoff){ 0 };
    dialer->hint = leader_hint(status);
    dialer_postpone(dialer, next_pause(dialer, status->code == GRPC_FAILED_PRECONDITION));
}
