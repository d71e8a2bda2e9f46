/* A client stream is answered only at its end, so output goes in short streams, one at a time. Each
 * answer proves that those lines are stored and that the lock held when they were sent. Without an
 * answer they are sent again, to any member, and their numbers keep them from being stored twice.
 */
#include "worker/attempt.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/pb.h"
#include "jobs/terraform.h"
#include "net/backoff.h"
#include "worker/files.h"
#include "worker/process.h"

#define MAX_UNSENT MIB /* Past this, the command is held back. */
#define MAX_STREAM (128 * KIB)
#define GATHER_TIME ((int64_t)50)
#define FIRST_RETRY ((int64_t)50)
#define LONGEST_RETRY SECOND
#define STOP_GRACE (10 * SECOND)

/* Since the lock was last renewed, in twelfths of its timeout. A call may take three. */
enum {
    RENEW_AT = 2,
    CALL_LIMIT = 3,
    TERMINATE_AT = 8,
    KILL_AT = 11
};

struct line {
    const char *source;
    char *text;
    bool is_event;
    int64_t time_ms;
    uint64_t sequence;
    struct line *prev, *next;
};

struct job_attempt {
    const struct worker_options *options;
    attempt_done_fn *done;
    void *arg;
    const Peerstream__V1__AcquireJobResponse *job;

    bool has_started;
    struct job_files files;
    struct process *process; /* NULL once it has exited. */
    struct buffer state;
    char *failure;
    bool is_stopping;
    bool was_cut_short; /* By the stop, and so through no fault of the job. */
    bool is_over;       /* The gateway has nothing more to hear from this attempt. */

    struct line *unsent;
    size_t unsent_bytes;
    uint64_t last_sequence;
    struct control_exchange *exchange;
    uint64_t sent_through; /* The last line in it. */
    int64_t sent_at;
    struct backoff backoff;
    struct timer *step, *doubt;
};

static int64_t twelfths(const struct job_attempt *attempt, int64_t count)
{
    return attempt->job->lock_timeout_ms * count / 12;
}

static bool has_result(const struct job_attempt *attempt)
{
    return attempt->process == NULL && (attempt->has_started || attempt->is_stopping);
}

static size_t line_size(const struct line *line)
{
    return sizeof(*line) + strlen(line->text);
}

static void drop_lines(struct job_attempt *attempt, uint64_t through)
{
    struct line *line, *next;

    DL_FOREACH_SAFE(attempt->unsent, line, next) {
        if (line->sequence > through)
            break;
        DL_DELETE(attempt->unsent, line);
        attempt->unsent_bytes -= line_size(line);
        free(line->text);
        free(line);
    }
    if (attempt->process != NULL && attempt->unsent_bytes < MAX_UNSENT)
        process_set_reading(attempt->process, true);
}

static void finish(struct job_attempt *attempt)
{
    exchange_cancel(attempt->exchange);
    drop_lines(attempt, UINT64_MAX);
    timer_free(attempt->step);
    timer_free(attempt->doubt);
    attempt->done(attempt->arg, attempt->failure, attempt->was_cut_short && !attempt->is_over);
    buffer_fini(&attempt->state);
    free(attempt->failure);
    free(attempt);
}

static void give_up(struct job_attempt *attempt, const char *why)
{
    replace_string(&attempt->failure, why);
    attempt->is_over = true;
    drop_lines(attempt, UINT64_MAX);
    if (attempt->process != NULL)
        process_stop(attempt->process, clock_now() + twelfths(attempt, KILL_AT - TERMINATE_AT));
    timer_defer(attempt->step);
}

/* A result is worth offering for as long as it takes. A running command is not safe to keep. */
static void on_doubt(void *arg)
{
    struct job_attempt *attempt = arg;

    if (!attempt->is_over && (!has_result(attempt) || attempt->is_stopping))
        give_up(attempt, "the lock could not be renewed in time");
}

/* Whether the call succeeded. If not, it is tried again or the attempt is given up. */
static bool note_end_of_call(struct job_attempt *attempt, const struct error *err)
{
    attempt->exchange = NULL;
    if (err == NULL) {
        attempt->backoff = (struct backoff){ 0 };
        return true;
    }
    if (err->kind == ERR_UNAVAILABLE || err->kind == ERR_INTERNAL)
        timer_start(attempt->step, backoff_next(&attempt->backoff, FIRST_RETRY,
                                                MIN(LONGEST_RETRY, twelfths(attempt, 1))));
    else
        give_up(attempt, err->kind == ERR_CONFLICT ? "the lock was lost" : err->text);
    return false;
}

static void start_command(struct job_attempt *attempt, int64_t deadline);

static void on_reported(void *arg, const struct error *err)
{
    struct job_attempt *attempt = arg;

    if (!note_end_of_call(attempt, err))
        return;
    drop_lines(attempt, attempt->sent_through);
    timer_start(attempt->doubt, attempt->sent_at + twelfths(attempt, TERMINATE_AT) - clock_now());
    if (attempt->process != NULL)
        process_set_deadline(attempt->process, attempt->sent_at + twelfths(attempt, KILL_AT));
    else if (!has_result(attempt) && !attempt->is_over &&
             clock_now() < attempt->sent_at + twelfths(attempt, TERMINATE_AT))
        start_command(attempt, attempt->sent_at + twelfths(attempt, KILL_AT));

    bool has_more = attempt->unsent != NULL || attempt->process == NULL;
    timer_start(attempt->step,
                has_more ? 0 : attempt->sent_at + twelfths(attempt, RENEW_AT) - clock_now());
}

static void on_result_taken(void *arg, const struct error *err)
{
    struct job_attempt *attempt = arg;

    if (note_end_of_call(attempt, err))
        finish(attempt);
}

static void start_call(struct job_attempt *attempt, const struct control_method *method,
                       const struct exchange_handler *handler)
{
    attempt->sent_at = clock_now();
    attempt->exchange = exchange_start(attempt->options->control, method,
                                       twelfths(attempt, CALL_LIMIT), handler, attempt);
}

static void send_line(const struct job_attempt *attempt, const struct line *line, bool is_last)
{
    Peerstream__V1__StoreLogRequest event = PEERSTREAM__V1__STORE_LOG_REQUEST__INIT;
    Peerstream__V1__UpdateJobRequest update = PEERSTREAM__V1__UPDATE_JOB_REQUEST__INIT;
    Peerstream__V1__LogLine shown = PEERSTREAM__V1__LOG_LINE__INIT;
    const void *request = &update;

    event.job_id = update.job_id = attempt->job->job->id;
    event.lock = update.lock = attempt->job->lock;
    if (line != NULL && line->is_event) {
        event.sequence = line->sequence;
        event.event = line->text;
        request = &event;
    } else if (line != NULL) {
        shown.source = (char *)line->source;
        shown.time_ms = line->time_ms;
        shown.text = line->text;
        update.sequence = line->sequence;
        update.line = &shown;
    }
    (is_last ? exchange_send_last : exchange_send)(attempt->exchange, request);
}

/* Sends the first run of lines that are of one kind, or with none a heartbeat. */
static void report(struct job_attempt *attempt)
{
    static const struct exchange_handler handler = { .ended = on_reported };
    static const struct control_method
        update_job = { PROVISIONER_METHOD("UpdateJob"),
                       &peerstream__v1__update_job_response__descriptor },
        store_log = { PROVISIONER_METHOD("StoreLog"),
                      &peerstream__v1__update_job_response__descriptor };
    const struct line *line = attempt->unsent;
    size_t size = 0;

    start_call(attempt, line != NULL && line->is_event ? &store_log : &update_job, &handler);
    for (; line != NULL && line->next != NULL && line->next->is_event == line->is_event &&
           size < MAX_STREAM;
         line = line->next) {
        send_line(attempt, line, false);
        size += line_size(line);
    }
    send_line(attempt, line, true);
    attempt->sent_through = line != NULL ? line->sequence : 0;
}

static void send_result(struct job_attempt *attempt)
{
    static const struct exchange_handler handler = { .ended = on_result_taken };
    static const struct control_method complete_job = { PROVISIONER_METHOD("CompleteJob"),
                                                        &peerstream__v1__job__descriptor },
                                       cancel_job = { PROVISIONER_METHOD("CancelJob"),
                                                      &peerstream__v1__job__descriptor };
    Peerstream__V1__CompleteJobRequest complete = PEERSTREAM__V1__COMPLETE_JOB_REQUEST__INIT;
    Peerstream__V1__CancelJobRequest cancel = PEERSTREAM__V1__CANCEL_JOB_REQUEST__INIT;

    complete.job_id = cancel.job_id = attempt->job->job->id;
    complete.lock = cancel.lock = attempt->job->lock;
    complete.state = pb_binary(buffer_bytes(&attempt->state));
    cancel.error = attempt->failure;
    cancel.give_back = attempt->was_cut_short;
    start_call(attempt, attempt->failure == NULL ? &complete_job : &cancel_job, &handler);
    exchange_send_last(attempt->exchange,
                       attempt->failure == NULL ? (const void *)&complete : &cancel);
}

static void step(void *arg)
{
    struct job_attempt *attempt = arg;

    if (attempt->is_over && attempt->process == NULL)
        finish(attempt);
    else if (attempt->is_over || attempt->exchange != NULL)
        return;
    else if (!has_result(attempt) || attempt->unsent != NULL)
        report(attempt);
    else
        send_result(attempt);
}

static void on_line(void *arg, const char *source, const char *text)
{
    struct job_attempt *attempt = arg;
    struct arena scratch = { 0 };
    struct terraform_event event;

    if (attempt->is_over)
        return;
    if (attempt->unsent == NULL)
        timer_start(attempt->step, GATHER_TIME);

    struct line *line = NEW(struct line);
    line->source = source;
    line->is_event = terraform_read(&scratch, text, &event);
    line->text = xstrdup(line->is_event ? text : event.line.text);
    line->time_ms = clock_wall();
    line->sequence = ++attempt->last_sequence;
    arena_fini(&scratch);
    DL_APPEND(attempt->unsent, line);
    attempt->unsent_bytes += line_size(line);
    if (attempt->unsent_bytes >= MAX_UNSENT)
        process_set_reading(attempt->process, false);
}

static void on_exited(void *arg, const char *failure)
{
    struct job_attempt *attempt = arg;
    struct error err;

    if (failure == NULL && !job_files_read_state(&attempt->files, &attempt->state, &err))
        failure = err.text;
    if (attempt->failure == NULL)
        replace_string(&attempt->failure, failure);
    process_free(attempt->process);
    attempt->process = NULL;
    job_files_remove(&attempt->files);
    timer_defer(attempt->step);
}

/* Only once the lock is renewed, since the job may have been long on its way here. */
static void start_command(struct job_attempt *attempt, int64_t deadline)
{
    static const struct process_handler handler = { on_line, on_exited };
    struct error err;

    attempt->options->note("Job %s started, with %zu instance%s.", attempt->job->job->id,
                           attempt->job->n_instances, attempt->job->n_instances == 1 ? "" : "s");
    attempt->has_started = true;
    if (job_files_write(&attempt->files, attempt->job, &err))
        attempt->process = process_start(attempt->options->command, attempt->files.instances,
                                         deadline, &handler, attempt, &err);
    if (attempt->process == NULL)
        on_exited(attempt, err.text);
}

struct job_attempt *attempt_start(const struct worker_options *options,
                                  const Peerstream__V1__AcquireJobResponse *job,
                                  attempt_done_fn *done, void *arg)
{
    struct job_attempt *attempt = NEW(struct job_attempt);

    *attempt = (struct job_attempt){
        .options = options,
        .done = done,
        .arg = arg,
        .job = job,
        .step = timer_new(step, attempt),
        .doubt = timer_new(on_doubt, attempt),
    };
    timer_start(attempt->doubt, twelfths(attempt, TERMINATE_AT));
    timer_start(attempt->step, 0);
    return attempt;
}

void attempt_stop(struct job_attempt *attempt)
{
    if (!has_result(attempt) && attempt->failure == NULL) {
        attempt->failure = xstrdup("the worker was stopped");
        attempt->was_cut_short = true;
    }
    attempt->is_stopping = true;
    if (attempt->process != NULL)
        process_stop(attempt->process, clock_now() + STOP_GRACE);
    else if (!timer_is_pending(attempt->doubt))
        timer_defer(attempt->doubt);
}
