/* CompleteJob, CancelJob and ListJobs. */
#include "jobs/tasks.h"
#include "jobs/views.h"

#define MAX_ERROR_TEXT KIB

struct ending {
    struct rpc *rpc;
    const char *job_id, *lock;
    const char *error;         /* NULL for success. */
    ProtobufCBinaryData state; /* For success. */
    bool gives_back;
    Peerstream__V1__Job *ended; /* As it was left. */
};

/* A worker that never got the answer asks again, and is told what it would have been told. */
static bool has_ended_so(const Stored__Job *job, const struct ending *ending)
{
    if (job == NULL || is_empty(ending->lock) || !streq(job->lock, ending->lock))
        return false;
    if (ending->error == NULL)
        return job->job->state == JOB_SUCCEEDED;
    return job->job->state == JOB_QUEUED &&
           (ending->gives_back || streq(job->job->error, ending->error));
}

static void store_state(struct batch *batch, const char *task, ProtobufCBinaryData state)
{
    Stored__TaskState record = STORED__TASK_STATE__INIT;

    record.state = state;
    if (state.len > 0)
        batch_put(batch, DB_KEY(TASK_STATE_TABLE, task), &record);
    else
        batch_remove(batch, DB_KEY(TASK_STATE_TABLE, task));
}

static bool prepare_ending(void *arg, struct batch *batch, struct error *err)
{
    struct ending *ending = arg;
    const struct db *db = jobs_of(ending->rpc)->db;
    const Stored__Job *job = job_find(db, ending->job_id);
    struct job_edit edit;

    if (!has_ended_so(job, ending)) {
        job = job_locked(db, ending->job_id, ending->lock, err);
        if (job == NULL)
            return false;
        job_edit(&edit, db, batch, job);
        if (ending->gives_back) {
            job_give_back(&edit, ending->error);
        } else if (ending->error != NULL) {
            job_fail(&edit, ending->error, true);
        } else {
            job_succeed(&edit);
            store_state(batch, job->job->task, ending->state);
        }
        job_save(&edit);
        job = edit.job;
    }
    ending->ended = pb_copy(&ending->rpc->arena, job->job);
    return true;
}

static void on_ended(void *arg, const struct error *err)
{
    const struct ending *ending = arg;

    if (err == NULL)
        rpc_reply(ending->rpc, ending->ended);
    else
        rpc_fail(ending->rpc, err);
}

static void end_attempt(const struct ending *ending)
{
    static const struct write_ops ops = { prepare_ending, on_ended };
    struct arena *arena = &ending->rpc->arena;

    db_submit(jobs_of(ending->rpc)->db, task_scope(job_task_name(arena, ending->job_id)), &ops,
              arena_copy(arena, ending, sizeof(*ending)));
}

void serve_complete_job(struct rpc *rpc)
{
    const Peerstream__V1__CompleteJobRequest *request = rpc->request;
    struct error err;

    if (request->state.len > MAX_JOB_STATE) {
        error_set(&err, ERR_LIMIT, "the state is over the limit of %zu bytes; keep it elsewhere",
                  MAX_JOB_STATE);
        rpc_fail(rpc, &err);
        return;
    }
    end_attempt(&(struct ending){ rpc, request->job_id, request->lock, .state = request->state });
}

void serve_cancel_job(struct rpc *rpc)
{
    const Peerstream__V1__CancelJobRequest *request = rpc->request;
    const char *error = is_empty(request->error)
                            ? "the worker cancelled it"
                            : text_cut(&rpc->arena, request->error, MAX_ERROR_TEXT);

    end_attempt(&(struct ending){ rpc, request->job_id, request->lock, .error = error,
                                  .gives_back = request->give_back });
}

void serve_list_jobs(struct rpc *rpc)
{
    const Peerstream__V1__ListJobsRequest *request = rpc->request;
    Peerstream__V1__ListJobsResponse response;

    jobs_list(jobs_of(rpc), request->task, &rpc->arena, &response);
    rpc_reply(rpc, &response);
}
