#include <event2/event.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/pb.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "worker/attempt.h"

/* A wait is begun again this often, so that a connection that died in silence is noticed. */
#define LONGEST_WAIT MINUTE
#define RETRY_TIME ((int64_t)500)

struct worker {
    struct invocation *cli;
    struct control *control;
    Peerstream__V1__AcquireJobRequest request;
    struct timer *acquire;
    struct exchange *acquiring;
    int64_t asked_at, warned_at;

    struct arena arena; /* Of the job. */
    const Peerstream__V1__AcquireJobResponse *job;
    struct attempt *attempt;

    bool has_worked, is_stopping, has_failed;
    struct error *err;
};

static void forget_job(struct worker *worker)
{
    worker->job = NULL;
    arena_fini(&worker->arena);
}

static void on_attempt_done(void *arg, const char *failure)
{
    struct worker *worker = arg;
    const char *id = worker->job->job->id;
    bool is_last = flag_is_on(worker->cli, "once");

    worker->attempt = NULL;
    worker->has_worked = true;
    if (failure == NULL) {
        print_note("Job %s succeeded.", id);
    } else if (is_last) {
        error_set(worker->err, ERR_INTERNAL, "job %s failed: %s; see `peerstream jobs logs %s`", id,
                  failure, id);
        worker->has_failed = true;
    } else {
        print_note("Job %s failed: %s; see `peerstream jobs logs %s`.", id, failure, id);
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
        print_warning("%s; trying again", err->text);
        worker->warned_at = clock_now();
    }
    timer_start(worker->acquire, has_waited_it_out ? 0 : RETRY_TIME);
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
        worker->attempt =
            attempt_start(worker->control, job, worker->cli->operands, on_attempt_done, worker);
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
    worker->acquiring = exchange_start(worker->control, &method, LONGEST_WAIT, &handler, worker);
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

static char *worker_name(struct invocation *cli)
{
    char host[256] = "";

    if (flag_is_given(cli, "name"))
        return (char *)flag_text(cli, "name");
    gethostname(host, sizeof(host) - 1);
    return arena_printf(&cli->arena, "%s/%d", host, (int)getpid());
}

static bool run_worker(struct invocation *cli, struct error *err)
{
    static const int stop_signals[] = { SIGTERM, SIGINT };
    struct event *signals[ARRAY_LEN(stop_signals)];
    struct worker worker = { .cli = cli,
                             .control = control_open(cli, err),
                             .request = PEERSTREAM__V1__ACQUIRE_JOB_REQUEST__INIT,
                             .err = err };

    if (worker.control == NULL)
        return false;
    worker.request.task = (char *)flag_text(cli, "task");
    worker.request.worker = worker_name(cli);
    worker.acquire = timer_new(acquire, &worker);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
        signals[i] = allocated(evsignal_new(loop_base(), stop_signals[i], on_signal, &worker));
        event_add(signals[i], NULL);
    }
    print_note("Waiting for jobs of task %s.", worker.request.task);
    acquire(&worker);
    loop_run();

    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_free(signals[i]);
    exchange_cancel(worker.acquiring);
    timer_free(worker.acquire);
    forget_job(&worker);
    control_close(worker.control);
    return !worker.has_failed;
}

static const struct flag worker_flags[] = {
    { "task", "NAME", "The task whose jobs to run", .required = true },
    { "name", "NAME", "What to call this worker, if not HOST/PID", .kind = FLAG_TEXT },
    { "once", NULL, "Run one job, and exit with 1 if it fails", .kind = FLAG_SWITCH },
    { 0 },
};

const struct command worker_commands[] = {
    {
        .name = "worker",
        .operands = "-- COMMAND...",
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .summary = "Run a command whenever the services that a task watches change",
        .details =
            "The command runs with no shell. It gets the instances as JSON on standard input "
            "and in $PEERSTREAM_INSTANCES_FILE, and the last job's state in "
            "$PEERSTREAM_STATE_FILE, which it may rewrite. Its output becomes the job's log. "
            "If it fails, the job is retried; if the job's lock is lost, it is stopped.",
        .example = "peerstream worker --control-addr 127.0.0.1:8502 --task lb -- ./update-haproxy",
        .flags = { worker_flags, control_flags },
        .run = run_worker,
    },
    { 0 },
};
