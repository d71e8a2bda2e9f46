#include "peerstream/dial/connector.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "peerstream/calls.h"

#define STAGGER 250
#define BAD_HINT_REST (5 * SECOND)
/* Once a follower has answered, a member that hangs is probably a frozen leader, and a new round
 * finds its successor sooner. Each such round waits this much longer, in case it was only slow. */
#define PATIENCE 400

enum attempt_state {
    ATTEMPT_WAITING,
    ATTEMPT_CONNECTING,
    ATTEMPT_READY,
    ATTEMPT_OVER,
};

struct dial_attempt {
    struct connector *connector;
    struct dial_attempt *prev, *next;
    char *address;
    struct grpc_channel *channel;
    enum attempt_state state;
};

struct connector {
    const struct dial_route *route;
    struct dial_memory *memory;
    const struct connector_handler *handler;
    void *arg;
    struct dial_attempt *attempts, *hinted, *in_use;
    struct timer *timer;
    int64_t next_start, last_event;
    bool redirected;
    struct error causes; /* No kind until the first. */
};

static void note_cause(struct connector *connector, const struct error *cause)
{
    struct error *all = &connector->causes;

    if (all->kind == 0)
        *all = *cause;
    else
        error_set(all, all->kind, "%s; %s", all->text, cause->text);
}

static void put_aside(const struct dial_attempt *attempt)
{
    struct dial_memory *memory = attempt->connector->memory;

    if (attempt != attempt->connector->hinted)
        return;
    replace_string(&memory->bad_hint, attempt->address);
    memory->bad_until = clock_now() + BAD_HINT_REST;
}

static void end_attempt(struct dial_attempt *attempt)
{
    grpc_channel_close(attempt->channel);
    attempt->channel = NULL;
    attempt->state = ATTEMPT_OVER;
}

static void move_on(struct connector *connector)
{
    connector->next_start = connector->last_event = clock_now();
    timer_defer(connector->timer);
}

static void on_failed(void *arg, enum grpc_channel_step step UNUSED, const struct error *err)
{
    struct dial_attempt *attempt = arg;
    struct error cause = *err;

    error_prefix(&cause, "%s", attempt->address);
    note_cause(attempt->connector, &cause);
    put_aside(attempt);
    end_attempt(attempt);
    move_on(attempt->connector);
}

static void on_ready(void *arg)
{
    struct dial_attempt *attempt = arg;
    struct error err;

    if (!route_accepts(attempt->connector->route, attempt->channel, &err)) {
        on_failed(attempt, GRPC_STEP_TLS, &err);
        return;
    }
    attempt->state = ATTEMPT_READY;
    timer_defer(attempt->connector->timer);
}

static struct dial_attempt *first_in(const struct connector *connector, enum attempt_state state)
{
    struct dial_attempt *attempt;

    DL_SEARCH_SCALAR(connector->attempts, attempt, state, state);
    return attempt;
}

static void start(struct connector *connector, struct dial_attempt *attempt)
{
    static const struct grpc_channel_handler handler = { on_ready, on_failed };
    struct grpc_channel_options options = connector->route->channel;

    options.address = attempt->address;
    attempt->state = ATTEMPT_CONNECTING;
    attempt->channel = grpc_channel_open(&options, &handler, attempt);
    connector->last_event = clock_now();
    connector->next_start = connector->last_event + STAGGER;
}

/* The slower ones go on connecting meanwhile, since this one may turn out to be a follower. */
static void hand_over(struct connector *connector, struct dial_attempt *attempt)
{
    struct grpc_channel *channel = attempt->channel;

    attempt->channel = NULL;
    attempt->state = ATTEMPT_OVER;
    connector->in_use = attempt;
    connector->handler->connected(connector->arg, channel, attempt->address);
    grpc_channel_close(channel);
}

static void give_up(struct connector *connector)
{
    struct error causes = connector->causes;

    if (causes.kind == 0)
        error_set(&causes, ERR_UNAVAILABLE, "the peer has no address to dial");
    connector->handler->exhausted(connector->arg, &causes, connector->redirected);
}

static void await_stragglers(struct connector *connector)
{
    struct dial_memory *memory = connector->memory;
    int64_t deadline = connector->last_event + PATIENCE * (int64_t)(memory->impatient_rounds + 1);

    if (!connector->redirected)
        return; /* Each has its own timeout. */
    if (clock_now() < deadline) {
        timer_start(connector->timer, deadline - clock_now());
        return;
    }
    memory->impatient_rounds++;
    give_up(connector);
}

static void advance(void *arg)
{
    struct connector *connector = arg;
    struct dial_attempt *ready = first_in(connector, ATTEMPT_READY);
    struct dial_attempt *waiting = first_in(connector, ATTEMPT_WAITING);

    if (connector->in_use != NULL)
        return;
    if (connector->hinted != NULL && connector->hinted->state == ATTEMPT_WAITING)
        start(connector, connector->hinted);
    else if (waiting != NULL && ready == NULL && clock_now() >= connector->next_start)
        start(connector, waiting);

    if (ready != NULL)
        hand_over(connector, ready);
    else if (first_in(connector, ATTEMPT_WAITING) != NULL)
        timer_start(connector->timer, connector->next_start - clock_now());
    else if (first_in(connector, ATTEMPT_CONNECTING) != NULL)
        await_stragglers(connector);
    else
        give_up(connector);
}

static struct dial_attempt *attempt_new(struct connector *connector, const char *address)
{
    struct dial_attempt *attempt = NEW(struct dial_attempt);

    attempt->connector = connector;
    attempt->address = xstrdup(address);
    DL_APPEND(connector->attempts, attempt);
    return attempt;
}

struct connector *connector_new(const struct dial_route *route, struct dial_memory *memory,
                                const struct connector_handler *handler, void *arg)
{
    struct connector *connector = NEW(struct connector);

    connector->route = route;
    connector->memory = memory;
    connector->handler = handler;
    connector->arg = arg;
    connector->timer = timer_new(advance, connector);
    for (size_t i = 0; i < route->count; i++)
        attempt_new(connector, route->addresses[i]);
    move_on(connector);
    return connector;
}

void connector_free(struct connector *connector)
{
    struct dial_attempt *attempt, *next;

    if (connector == NULL)
        return;
    DL_FOREACH_SAFE(connector->attempts, attempt, next) {
        end_attempt(attempt);
        free(attempt->address);
        free(attempt);
    }
    timer_free(connector->timer);
    free(connector);
}

static bool is_put_aside(const struct dial_memory *memory, const char *address)
{
    return clock_now() < memory->bad_until && streq(memory->bad_hint, address);
}

void connector_hint(struct connector *connector, const char *address)
{
    struct dial_attempt *attempt;

    if (address == NULL || connector->route->manual || connector->hinted != NULL ||
        is_put_aside(connector->memory, address))
        return;
    DL_FOREACH(connector->attempts, attempt) {
        if (streq(attempt->address, address))
            break;
    }
    if (attempt == NULL)
        attempt = attempt_new(connector, address);
    if (attempt->state == ATTEMPT_WAITING)
        connector->hinted = attempt;
}

void connector_next(struct connector *connector, const struct grpc_status *status)
{
    char *hint = leader_hint(status);
    struct error cause;

    describe_failure(&cause, connector->in_use->address, status);
    note_cause(connector, &cause);
    if (status->code == GRPC_FAILED_PRECONDITION)
        connector->redirected = true;
    else
        put_aside(connector->in_use);
    connector->in_use = NULL;
    connector_hint(connector, hint);
    move_on(connector);
    free(hint);
}
