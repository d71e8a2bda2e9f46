#include "bench/run.h"

#include <event2/event.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/id.h"
#include "base/loop.h"

#define PROGRESS_MS 100

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    struct run *run = arg;

    run->interrupted = true;
}

/* The tick only ends a turn of the loop. */
static void on_tick(void *arg UNUSED)
{
}

bool run_init(struct run *run, const struct bench_options *options, struct error *err)
{
    static const int signals[ARRAY_LEN(run->signals)] = { SIGINT, SIGTERM, SIGHUP };

    *run = (struct run){ .options = options, .tick = timer_new(on_tick, NULL) };
    snprintf(run->prefix, sizeof(run->prefix), "bench-%06x-", (unsigned)random_below(1 << 24));
    for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
        run->signals[i] = allocated(evsignal_new(loop_base(), signals[i], on_signal, run));
        evsignal_add(run->signals[i], NULL);
    }
    for (size_t i = 0; i < RUN_CLIENTS; i++) {
        run->clients[i] = client_new(&options->api, err);
        if (run->clients[i] == NULL)
            return false;
    }
    return true;
}

void run_fini(struct run *run)
{
    for (size_t i = 0; i < RUN_CLIENTS; i++)
        client_free(run->clients[i]);
    for (size_t i = 0; i < ARRAY_LEN(run->signals); i++)
        event_free(run->signals[i]);
    timer_free(run->tick);
}

static void turn(struct run *run, const char *step, size_t done, size_t total)
{
    if (!timer_is_pending(run->tick)) {
        timer_start(run->tick, PROGRESS_MS);
        if (step != NULL)
            run->options->progress(step, done, total);
    }
    event_base_loop(loop_base(), EVLOOP_ONCE);
}

static bool end_step(struct run *run, const char *step, struct error *err)
{
    timer_stop(run->tick);
    if (step != NULL)
        run->options->progress(NULL, 0, 0);
    return !run->interrupted || failure(err, ERR_UNAVAILABLE, "interrupted");
}

bool run_wait(struct run *run, const char *step, const size_t *done, size_t total,
              struct error *err)
{
    return run_wait_longer(run, step, done, total, 0, err);
}

bool run_wait_longer(struct run *run, const char *step, const size_t *done, size_t total,
                     int64_t extra_ms, struct error *err)
{
    int64_t patience = run->options->patience_ms + extra_ms, deadline = clock_now() + patience;
    size_t best = *done;

    while (*done < total && !run->interrupted && run->fatal.kind == 0 && clock_now() < deadline) {
        turn(run, step, *done, total);
        if (*done > best) {
            best = *done;
            deadline = clock_now() + patience;
        }
    }
    if (!end_step(run, step, err))
        return false;
    if (run->fatal.kind != 0)
        return failure(err, run->fatal.kind, "%s", run->fatal.text);
    return *done >= total || failure(err, ERR_UNAVAILABLE, "stood at %zu of %zu for %s", *done,
                                     total, duration_text(patience).text);
}

bool run_pause(struct run *run, const char *step, int64_t ms, struct error *err)
{
    struct timer *alarm = timer_new(on_tick, NULL);
    int64_t began = clock_now();

    timer_start(alarm, ms);
    while (timer_is_pending(alarm) && !run->interrupted)
        turn(run, step, (size_t)((clock_now() - began) / SECOND), (size_t)(ms / SECOND));
    timer_free(alarm);
    return end_step(run, step, err);
}

/* Requests that are being worked off, each client taking the next when it is free. */
struct flight {
    struct run *run;
    const struct requests *requests;
    size_t sent, answered;
    bool failed;
    struct error *err;
};

struct lane {
    struct flight *flight;
    struct client *client;
    size_t number;
};

static void on_answer(void *arg, struct client_reply *reply, const struct error *err);

static void send_next(struct lane *lane)
{
    struct flight *flight = lane->flight;
    const struct requests *requests = flight->requests;
    struct buffer path = { 0 };

    if (flight->sent == requests->count || flight->failed || flight->run->interrupted)
        return;
    lane->number = flight->sent++;
    json_t *body = requests->make(requests->arg, lane->number, &path);
    struct client_request request = {
        .method = requests->method,
        .path = (const char *)path.data,
        .body = body,
        .timeout_ms = flight->run->options->patience_ms,
    };

    client_send(lane->client, &request, on_answer, lane);
    json_decref(body);
    buffer_fini(&path);
}

static bool read_answer(const struct lane *lane, const struct client_reply *reply,
                        const struct error *refusal, struct error *err)
{
    const struct requests *requests = lane->flight->requests;

    if (refusal == NULL)
        return requests->read == NULL ||
               requests->read(requests->arg, lane->number, reply->json, err);
    if (refusal->kind == ERR_NOT_FOUND && requests->may_be_absent)
        return true;
    *err = *refusal;
    return false;
}

static void on_answer(void *arg, struct client_reply *reply, const struct error *err)
{
    struct lane *lane = arg;
    struct flight *flight = lane->flight;

    flight->answered++;
    flight->failed = flight->failed || !read_answer(lane, reply, err, flight->err);
    send_next(lane);
}

bool run_requests(struct run *run, const struct requests *requests, struct error *err)
{
    struct flight flight = { .run = run, .requests = requests, .err = err };
    struct lane lanes[RUN_CLIENTS];

    for (size_t i = 0; i < RUN_CLIENTS; i++) {
        lanes[i] = (struct lane){ .flight = &flight, .client = run->clients[i] };
        send_next(&lanes[i]);
    }
    while (flight.answered < flight.sent)
        turn(run, requests->step, flight.answered, requests->count);
    if (requests->sent != NULL)
        *requests->sent = flight.sent;
    if (flight.failed && requests->step != NULL)
        error_prefix(err, "%s", requests->step);
    return end_step(run, requests->step, err) && !flight.failed;
}

struct single {
    const char *path;
    json_t *body, *answer;
};

static json_t *make_single(void *arg, size_t number UNUSED, struct buffer *path)
{
    const struct single *single = arg;

    buffer_printf(path, "%s", single->path);
    return json_incref(single->body);
}

static bool read_single(void *arg, size_t number UNUSED, const json_t *answer,
                        struct error *err UNUSED)
{
    struct single *single = arg;

    single->answer = json_incref((json_t *)answer);
    return true;
}

bool run_call(struct run *run, const char *method, const char *path, json_t *body, json_t **answer,
              struct error *err)
{
    struct single single = { .path = path, .body = body };
    struct requests one = {
        .method = method, .count = 1, .make = make_single, .read = read_single, .arg = &single
    };
    bool ok = run_requests(run, &one, err);

    json_decref(body);
    if (ok && answer != NULL)
        *answer = single.answer;
    else
        json_decref(single.answer);
    return ok;
}
