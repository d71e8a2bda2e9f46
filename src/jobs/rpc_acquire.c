/* AcquireJob. A call waits at the member that took it. When that member's records show a job that
 * is due, it claims the job for its longest waiter with a write, which only one member can win. */
#include <utlist.h>

#include "jobs/tasks.h"

struct job_waiter {
    struct task *task;
    struct rpc *rpc;
    const char *worker;
    char lock[UUID_SIZE];
    struct job_input input; /* Once the job is claimed, the rest of the response follows it. */
    bool has_claimed;
    struct job_waiter *prev, *next;
};

static void waiter_free(struct job_waiter *waiter)
{
    DL_DELETE(waiter->task->waiters, waiter);
    input_fini(&waiter->input);
    free(waiter);
}

static void refuse_unknown(struct rpc *rpc, const char *name)
{
    struct error err;

    if (!tasks_are_configured(jobs_of(rpc)->tasks))
        error_set(&err, ERR_UNAVAILABLE, "the gateway is starting; try again");
    else
        error_set(
            &err, ERR_NOT_FOUND,
            "there is no task \"%.80s\"; define it in the gateway's --config, and send SIGHUP",
            name);
    rpc_fail(rpc, &err);
}

/* How long until the task has a job to hand out; NEVER unless one is queued. */
static int64_t time_until_due(const struct task *task)
{
    const Stored__Job *job = job_at_front(task->jobs->db, task->name);

    if (job == NULL || job->job->state != JOB_QUEUED)
        return NEVER;
    return MAX(job_retry_delay(job), task->withheld_until - clock_now());
}

static void claim(struct job_waiter *waiter, struct batch *batch)
{
    const struct task *task = waiter->task;
    const struct db *db = task->jobs->db;
    const Stored__TaskState *state = stored_message(db, DB_KEY(TASK_STATE_TABLE, task->name));
    Stored__Task record = *task_record(db, task->name);
    Peerstream__V1__AcquireJobResponse response = PEERSTREAM__V1__ACQUIRE_JOB_RESPONSE__INIT;
    struct job_edit edit;

    record.input_hash = pb_binary(bytes_of(waiter->input.hash, SHA256_SIZE));
    batch_put(batch, DB_KEY(TASK_TABLE, task->name), &record);

    job_edit(&edit, db, batch, job_at_front(db, task->name));
    job_start(&edit, waiter->worker, waiter->lock, task->definition->lock_timeout_ms);
    job_save(&edit);

    response.job = edit.job->job;
    response.lock = waiter->lock;
    response.lock_timeout_ms = edit.job->lock_timeout_ms;
    if (state != NULL)
        response.state = state->state;
    pb_pack(&waiter->input.packed, &response);
    waiter->has_claimed = true;
}

static bool prepare_claim(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct job_waiter *waiter = arg;
    const struct task *task = waiter->task;

    waiter->has_claimed = false;
    if (waiter->rpc->call == NULL || task->definition == NULL || time_until_due(task) != 0)
        return true;
    if (batch_round(batch) == 0)
        input_start(&waiter->input, task->jobs, task->definition);
    if (input_step(&waiter->input))
        batch_continue(batch);
    else
        claim(waiter, batch);
    return true;
}

static void on_claimed(void *arg, const struct error *err)
{
    struct job_waiter *waiter = arg;
    struct rpc *rpc = waiter->rpc;

    waiter->task->is_claiming = false;
    timer_start(waiter->task->wake, 0);
    if (err != NULL) {
        rpc_fail(rpc, err);
    } else if (waiter->has_claimed || rpc->call == NULL) {
        rpc_reply_packed(rpc, buffer_bytes(&waiter->input.packed));
    } else {
        input_fini(&waiter->input);
        return; /* Another member's worker was quicker. */
    }
    waiter_free(waiter);
}

int64_t waiters_step(struct task *task)
{
    static const struct write_ops ops = { prepare_claim, on_claimed };
    struct job_waiter *waiter, *next;

    if (task->waiters == NULL || task->is_claiming)
        return NEVER;
    if (task->definition == NULL) {
        DL_FOREACH_SAFE(task->waiters, waiter, next) {
            refuse_unknown(waiter->rpc, task->name);
            waiter_free(waiter);
        }
        return NEVER;
    }
    int64_t delay = time_until_due(task);
    if (delay > 0)
        return delay;
    task->is_claiming = true;
    db_submit(task->jobs->db, task_scope(task->name), &ops, task->waiters);
    return NEVER;
}

static void on_abandoned(void *arg)
{
    struct job_waiter *waiter = arg;

    if (waiter->task->is_claiming && waiter == waiter->task->waiters)
        return;
    rpc_release(waiter->rpc);
    waiter_free(waiter);
}

void serve_acquire_job(struct rpc *rpc)
{
    const Peerstream__V1__AcquireJobRequest *request = rpc->request;
    struct task *task = tasks_find(jobs_of(rpc)->tasks, request->task);
    const char *worker =
        is_empty(request->worker) ? grpc_call_peer_address(rpc->call) : request->worker;

    if (task == NULL || task->definition == NULL) {
        refuse_unknown(rpc, request->task);
        return;
    }
    struct job_waiter *waiter = NEW(struct job_waiter);
    waiter->task = task;
    waiter->rpc = rpc;
    waiter->worker = text_cut(&rpc->arena, worker, MAX_SHORT_TEXT);
    uuid_random(waiter->lock);
    rpc->abandoned = on_abandoned;
    rpc->arg = waiter;
    DL_APPEND(task->waiters, waiter);
    timer_defer(task->wake);
}
