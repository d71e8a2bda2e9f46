#include "worker/worker.h"

#include <event2/event.h>
#include <signal.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/pb.h"
#include "net/backoff.h"
#include "worker/attempt.h"
#include "worker/process.h"

/* A wait is begun again this often, so that a connection that died in silence is noticed. */
#define LONGEST_WAIT MINUTE
#define FIRST_RETRY ((int64_t)100)
#define LONGEST_RETRY (2 * SECOND)

struct worker {
    const struct worker_options *options;
    Peerstream__V1__AcquireJobRequest request;
    struct timer *acquire;
    struct control_exchange *acquiring;
    int64_t asked_at, warned_at;
    struct backoff backoff;

    struct arena arena; /* Of the job. */
    const Peerstream__V1__AcquireJobResponse *job;
    struct job_attempt *attempt;

    bool has_worked, is_stopping, has_failed;
    struct error *err;
};

static void forget_job(struct worker *worker)
{
    worker->job = NULL;
    arena_fini(&worker->arena);
}

static void on_attempt_done(void *arg, const char *failure, bool was_given_back)
{
    struct worker *worker = arg;
    const char *id = worker->job->job->id;
    bool is_last = worker->options->once;

    worker->attempt = NULL;
    worker->has_worked = true;
    if (failure == NULL) {
        worker->options->note("Job %s succeeded.", id);
    } else if (was_given_back) {
        worker->options->note("Job %s was given back.", id);
    } else if (is_last) {
        error_set(worker->err, ERR_INTERNAL, "job %s failed: %s; see `peerstream jobs logs %s`", id,
                  failure, id);
        worker->has_failed = true;
    } else {
        worker->options->note("Job %s failed: %s; see `peerstream jobs logs %s`.", id, failure, id);
    }
    forget_job(worker);
    if (is_last || worker->is_stopping)
        loop_stop();
    else
        timer_start(worker->acquire, 0);
}

static void on_job(void *arg, const void *message)
{
    struct worker *worker = arg;

    worker->job = pb_copy(&worker->arena, message);
}

static void try_again(struct worker *worker, const struct error *err)
{
    bool has_waited_it_out = clock_now() - worker->asked_at >= LONGEST_WAIT - SECOND;

    if (!has_waited_it_out &&
        (worker->warned_at == 0 || clock_now() - worker->warned_at > MINUTE)) {
        worker->options->warn("%s; trying again", err->text);
        worker->warned_at = clock_now();
    }
    if (has_waited_it_out)
        worker->backoff = (struct backoff){ 0 };
    timer_start(worker->acquire, backoff_next(&worker->backoff, FIRST_RETRY, LONGEST_RETRY));
}

/* A task that was never there is a typing error. One that has gone may come back. */
static bool may_pass(const struct worker *worker, const struct error *err)
{
    return err->kind == ERR_UNAVAILABLE || err->kind == ERR_INTERNAL ||
           (err->kind == ERR_NOT_FOUND && worker->has_worked);
}

static void on_acquired(void *arg, const struct error *err)
{
    struct worker *worker = arg;
    const Peerstream__V1__AcquireJobResponse *job = worker->job;

    worker->acquiring = NULL;
    if (job != NULL && job->job != NULL) {
        worker->backoff = (struct backoff){ 0 };
        worker->attempt = attempt_start(worker->options, job, on_attempt_done, worker);
        return;
    }
    forget_job(worker);
    if (err != NULL && may_pass(worker, err)) {
        try_again(worker, err);
        return;
    }
    error_set(worker->err, ERR_INVALID, "%s", err != NULL ? err->text : "the gateway sent no job");
    worker->has_failed = true;
    loop_stop();
}

static void acquire(void *arg)
{
    static const struct exchange_handler handler = { on_job, on_acquired };
    static const struct control_method method = {
        PROVISIONER_METHOD("AcquireJob"), &peerstream__v1__acquire_job_response__descriptor
    };
    struct worker *worker = arg;

    worker->asked_at = clock_now();
    worker->acquiring =
        exchange_start(worker->options->control, &method, LONGEST_WAIT, &handler, worker);
    exchange_send_last(worker->acquiring, &worker->request);
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    struct worker *worker = arg;

    worker->is_stopping = true;
    if (worker->attempt != NULL)
        attempt_stop(worker->attempt);
    else
        loop_stop();
}

bool worker_run(const struct worker_options *options, struct error *err)
{
    static const int stop_signals[] = { SIGTERM, SIGINT };
    struct event *signals[ARRAY_LEN(stop_signals)];
    struct worker worker = { .options = options,
                             .request = PEERSTREAM__V1__ACQUIRE_JOB_REQUEST__INIT,
                             .err = err };

    if (!process_can_run(options->command[0], err))
        return false;
    worker.request.task = (char *)options->task;
    worker.request.worker = (char *)options->name;
    worker.acquire = timer_new(acquire, &worker);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
        signals[i] = allocated(evsignal_new(loop_base(), stop_signals[i], on_signal, &worker));
        event_add(signals[i], NULL);
    }
    options->note("Waiting for jobs of task %s.", options->task);
    acquire(&worker);
    loop_run();

    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_free(signals[i]);
    exchange_cancel(worker.acquiring);
    timer_free(worker.acquire);
    forget_job(&worker);
    return !worker.has_failed;
}
