#include "jobs/job.h"

#include <inttypes.h>

#define FIRST_BACK_OFF SECOND
#define LONGEST_BACK_OFF MINUTE

struct scope task_scope(const char *task)
{
    return (struct scope){ .area = TASK_TABLE, .item = task };
}

char *job_task_name(struct arena *arena, const char *job_id)
{
    char *name = arena_strdup(arena, job_id), *dash = strrchr(name, '-');

    if (dash != NULL)
        *dash = '\0';
    return name;
}

const Stored__Job *job_find(const struct db *db, const char *id)
{
    const Stored__Job *job = stored_message(db, DB_KEY(JOB_TABLE, id));

    return job != NULL && job->job != NULL && job->log != NULL && job->states != NULL ? job : NULL;
}

const Stored__Job *job_numbered(const struct db *db, const char *task, uint64_t number)
{
    char *id = xasprintf("%s-%" PRIu64, task, number);
    const Stored__Job *job = job_find(db, id);

    free(id);
    return job;
}

const Stored__Task *task_record(const struct db *db, const char *task)
{
    static const Stored__Task none = STORED__TASK__INIT;
    const Stored__Task *record = stored_message(db, DB_KEY(TASK_TABLE, task));

    return record != NULL ? record : &none;
}

const Stored__Job *job_at_front(const struct db *db, const char *task)
{
    uint64_t last = task_record(db, task)->last_job;

    for (uint64_t number = last > 1 ? last - 1 : 1; number <= last; number++) {
        const Stored__Job *job = job_numbered(db, task, number);

        if (job != NULL && job->job->state != JOB_SUCCEEDED)
            return job;
    }
    return NULL;
}

bool task_has_queued_job(const struct db *db, const char *task)
{
    const Stored__Job *last = job_numbered(db, task, task_record(db, task)->last_job);

    return last != NULL && last->job->state == JOB_QUEUED;
}

const Stored__Job *job_locked(const struct db *db, const char *id, const char *lock,
                              struct error *err)
{
    const Stored__Job *job = job_find(db, id);

    if (job != NULL && job->job->state == JOB_RUNNING && streq(job->lock, lock))
        return job;
    error_set(err, ERR_CONFLICT,
              "this worker does not hold the lock of job \"%.80s\"; stop, and acquire another", id);
    return NULL;
}

int64_t job_retry_delay(const Stored__Job *job)
{
    int64_t delay = job->job->retry_at_ms - clock_wall();

    /* Any longer, and the date has been set back. */
    return delay > 0 && delay <= LONGEST_BACK_OFF ? delay : 0;
}

static void forget(struct batch *batch, const Stored__Job *job)
{
    if (job == NULL)
        return;
    journal_remove(batch, job, JOURNAL_LOG);
    journal_remove(batch, job, JOURNAL_STATES);
    batch_remove(batch, DB_KEY(JOB_TABLE, job->job->id));
}

void job_queue(const struct db *db, struct batch *batch, const char *task)
{
    Stored__Task record = *task_record(db, task);
    Peerstream__V1__Job shown = PEERSTREAM__V1__JOB__INIT;
    Stored__Job job = STORED__JOB__INIT;
    Stored__Journal empty = STORED__JOURNAL__INIT;

    record.name = (char *)task;
    record.last_job++;
    shown.id = arena_printf(batch_arena(batch), "%s-%" PRIu64, task, record.last_job);
    shown.task = record.name;
    shown.state = JOB_QUEUED;
    shown.queued_at_ms = clock_wall();
    job.job = &shown;
    job.log = job.states = &empty;
    batch_put(batch, DB_KEY(TASK_TABLE, task), &record);
    batch_put(batch, DB_KEY(JOB_TABLE, shown.id), &job);
    if (record.last_job > JOBS_KEPT)
        forget(batch, job_numbered(db, task, record.last_job - JOBS_KEPT));
}

void job_edit(struct job_edit *edit, const struct db *db, struct batch *batch,
              const Stored__Job *job)
{
    Stored__Job *copy = pb_copy(batch_arena(batch), job);
    const struct journal_writer writer = { .db = db, .batch = batch, .job_id = copy->job->id };

    *edit = (struct job_edit){ copy, writer, writer };
    edit->log.kind = JOURNAL_LOG;
    edit->log.journal = copy->log;
    edit->states.kind = JOURNAL_STATES;
    edit->states.journal = copy->states;
}

void job_save(struct job_edit *edit)
{
    journal_flush(&edit->log);
    journal_flush(&edit->states);
    batch_put(edit->log.batch, DB_KEY(JOB_TABLE, edit->job->job->id), edit->job);
}

void job_add_line(struct job_edit *edit, const Peerstream__V1__LogLine *line)
{
    Peerstream__V1__LogLine numbered = *line;

    numbered.number = edit->job->log->entries + 1;
    journal_append(&edit->log, &numbered);
}

void job_add_update(struct job_edit *edit, const Peerstream__V1__StateUpdate *update)
{
    Peerstream__V1__StateUpdate numbered = *update;

    numbered.number = edit->job->states->entries + 1;
    journal_append(&edit->states, &numbered);
}

static void note_attempt(struct job_edit *edit, const char *level, const char *what,
                         const char *detail)
{
    Peerstream__V1__LogLine line = PEERSTREAM__V1__LOG_LINE__INIT;

    line.source = "peerstream";
    line.level = (char *)level;
    line.time_ms = clock_wall();
    line.text = arena_printf(batch_arena(edit->log.batch), "attempt %u %s%s",
                             edit->job->job->attempts, what, detail);
    job_add_line(edit, &line);
}

void job_start(struct job_edit *edit, const char *worker, const char *lock, int64_t lock_timeout_ms)
{
    Peerstream__V1__Job *shown = edit->job->job;

    shown->state = JOB_RUNNING;
    shown->attempts++;
    shown->worker = (char *)worker;
    shown->started_at_ms = clock_wall();
    shown->retry_at_ms = 0;
    edit->job->lock = (char *)lock;
    edit->job->lock_timeout_ms = lock_timeout_ms;
    edit->job->sequence = 0;
    note_attempt(edit, "info", "started by ", worker);
}

void job_succeed(struct job_edit *edit)
{
    edit->job->job->state = JOB_SUCCEEDED;
    edit->job->job->error = "";
    edit->job->job->ended_at_ms = clock_wall();
    note_attempt(edit, "info", "succeeded", "");
}

void job_fail(struct job_edit *edit, const char *error, bool back_off)
{
    Peerstream__V1__Job *shown = edit->job->job;
    int64_t delay = FIRST_BACK_OFF;

    for (uint32_t failed = 1; failed < shown->attempts && delay < LONGEST_BACK_OFF; failed++)
        delay *= 2;
    shown->state = JOB_QUEUED;
    shown->error = (char *)error;
    shown->retry_at_ms = back_off ? clock_wall() + MIN(delay, LONGEST_BACK_OFF) : 0;
    note_attempt(edit, "error", "failed: ", error);
}

void job_give_back(struct job_edit *edit, const char *why)
{
    note_attempt(edit, "info", "was given back: ", why);
    edit->job->job->state = JOB_QUEUED;
    edit->job->job->attempts--;
}
