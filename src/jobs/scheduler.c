/* The leader's part in jobs: it queues one when a task's instances differ from those that a worker
 * was last given, and takes one back from a worker that has gone silent. Both follow from the
 * records, so a restart or a new leader misses nothing. Only heartbeats are kept in memory, and a
 * new leader gives each lock its whole time again. */
#include <stdio.h>

#include "base/duration.h"
#include "base/json.h"
#include "base/log.h"
#include "jobs/tasks.h"

#define HEARTBEAT_TOPIC "job-heartbeat"

/* Between two looks at a task's instances, so that churn in a large service costs little. */
#define QUIET_TIME ((int64_t)50)

static void hear(struct task *task, const Stored__Job *job)
{
    snprintf(task->lock, sizeof(task->lock), "%s", job->lock);
    task->heard_at = clock_now();
}

/* How long until the running job's lock expires; NEVER if none runs. */
static int64_t lock_time_left(struct task *task)
{
    const Stored__Job *job = job_at_front(task->jobs->db, task->name);

    if (job == NULL || job->job->state != JOB_RUNNING)
        return NEVER;
    if (!streq(task->lock, job->lock))
        hear(task, job);
    return task->heard_at + job->lock_timeout_ms - clock_now();
}

static void expire(struct task *task, struct batch *batch)
{
    const struct db *db = task->jobs->db;
    const Stored__Job *job = job_at_front(db, task->name);
    const char *error = arena_printf(batch_arena(batch), "worker %s was silent for %s",
                                     job->job->worker, duration_text(job->lock_timeout_ms).text);
    struct job_edit edit;

    log_throttled(LOG_LEVEL_WARN, "job %s goes to the next worker: %s", job->job->id, error);
    job_edit(&edit, db, batch, job);
    job_fail(&edit, error, false);
    job_save(&edit);
    task->is_expiring = true;
}

static bool may_need_job(const struct task *task)
{
    return task->is_dirty && task->definition != NULL &&
           !task_has_queued_job(task->jobs->db, task->name);
}

static void queue_if_changed(struct task *task, struct batch *batch)
{
    const struct db *db = task->jobs->db;

    if (input_step(&task->input))
        batch_continue(batch);
    else if (!bytes_equal(bytes_of(task->input.hash, SHA256_SIZE),
                          pb_bytes(task_record(db, task->name)->input_hash)))
        job_queue(db, batch, task->name);
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct task *task = arg;

    if (!cluster_is_leader(task->jobs->cluster))
        return failure(err, ERR_UNAVAILABLE, "this gateway no longer leads");
    if (batch_round(batch) > 0) {
        queue_if_changed(task, batch);
    } else if (lock_time_left(task) <= 0) {
        expire(task, batch);
    } else if (may_need_job(task)) {
        task->is_dirty = false;
        input_start(&task->input, task->jobs, task->definition);
        batch_continue(batch);
    }
    return true;
}

static void on_written(void *arg, const struct error *err)
{
    struct task *task = arg;

    task->is_writing = task->is_expiring = false;
    input_fini(&task->input);
    if (err != NULL)
        task->is_dirty = true;
    else
        task->backoff = (struct backoff){ 0 };
    task->idle_until =
        clock_now() +
        (err != NULL ? backoff_next(&task->backoff, FIRST_RETRY, LONGEST_RETRY) : QUIET_TIME);
    if (err != NULL && err->kind != ERR_UNAVAILABLE)
        log_throttled(LOG_LEVEL_WARN, "cannot store a job of task %s: %s", task->name, err->text);
    timer_start(task->wake, 0);
}

int64_t scheduler_step(struct task *task)
{
    static const struct write_ops ops = { prepare, on_written };

    if (!cluster_is_leader(task->jobs->cluster)) {
        task->lock[0] = '\0';
        return NEVER;
    }
    if (task->is_writing)
        return NEVER;

    int64_t time_left = lock_time_left(task);
    if (time_left > 0 && !may_need_job(task))
        return time_left;
    if (clock_now() < task->idle_until)
        return task->idle_until - clock_now();
    task->is_writing = true;
    db_submit(task->jobs->db, task_scope(task->name), &ops, task);
    return NEVER;
}

static bool renew(struct jobs *jobs, const json_t *request, struct error *err)
{
    char *id = "", *lock = "";

    if (!json_get_string(request, "Job", &id, err) || !json_get_string(request, "Lock", &lock, err))
        return false;

    const Stored__Job *job = job_locked(jobs->db, id, lock, err);
    if (job == NULL)
        return false;

    struct task *task = tasks_find(jobs->tasks, job->job->task);
    if (task->is_expiring)
        return failure(err, ERR_UNAVAILABLE, "the lock of job %s is expiring", id);
    hear(task, job);
    return true;
}

static void on_heartbeat(void *arg, const json_t *request, struct question *question)
{
    struct error err;

    if (renew(arg, request, &err))
        cluster_answer(question, json_object(), NULL);
    else
        cluster_answer(question, NULL, &err);
}

void scheduler_answer_heartbeats(struct jobs *jobs)
{
    cluster_on_question(jobs->cluster, HEARTBEAT_TOPIC, on_heartbeat, jobs);
}

void scheduler_heartbeat(struct jobs *jobs, const char *job_id, const char *lock,
                         cluster_answer_fn *done, void *arg)
{
    cluster_ask(jobs->cluster, HEARTBEAT_TOPIC, json_pack("{ssss}", "Job", job_id, "Lock", lock),
                done, arg);
}
