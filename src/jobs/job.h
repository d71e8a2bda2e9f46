/* Jobs as records, and the steps between their states, for use within a write's `prepare`:
 *
 *   QUEUED -> RUNNING -> SUCCEEDED
 *      ^---------'  cancelled, or its worker went silent
 *
 * A task's jobs are numbered and run in order. At most its last two are unfinished. */
#pragma once

#include "base/clock.h"
#include "jobs/journal.h"

#define JOB_TABLE "job"
#define TASK_TABLE "task"
#define TASK_STATE_TABLE "taskstate"

enum {
    JOBS_KEPT = 20
}; /* For each task. */

/* The scope of every write to a task's records. The item is borrowed. */
struct scope task_scope(const char *task);
/* The task within a job's ID. */
NEVER_NULL char *job_task_name(struct arena *arena, const char *job_id);

/* Each is borrowed until the next commit, and is NULL if there is none. */
const Stored__Job *job_find(const struct db *db, const char *id);
const Stored__Job *job_numbered(const struct db *db, const char *task, uint64_t number);
/* The oldest that is unfinished. */
const Stored__Job *job_at_front(const struct db *db, const char *task);
/* ERR_CONFLICT unless the job is running under this lock. */
MUST_USE const Stored__Job *job_locked(const struct db *db, const char *id, const char *lock,
                                       struct error *err);

/* Never NULL: without a record it has no jobs. */
const Stored__Task *task_record(const struct db *db, const char *task);
/* Whether a job waits that will see whatever changes now. */
bool task_has_queued_job(const struct db *db, const char *task);
/* How long a queued job has yet to wait after a failure. */
int64_t job_retry_delay(const Stored__Job *job);

void job_queue(const struct db *db, struct batch *batch, const char *task);

/* A change to one job, which job_save() adds to the batch. */
struct job_edit {
    Stored__Job *job;
    struct journal_writer log, states;
};

void job_edit(struct job_edit *edit, const struct db *db, struct batch *batch,
              const Stored__Job *job);
void job_save(struct job_edit *edit);

/* Strings are borrowed until the job is saved. */
void job_start(struct job_edit *edit, const char *worker, const char *lock,
               int64_t lock_timeout_ms);
void job_succeed(struct job_edit *edit);
/* Queues it again: after a back-off, or at once if the fault was the worker's and not the job's. */
void job_fail(struct job_edit *edit, const char *error, bool back_off);
/* Queues it again at once, as if the attempt had not been made. */
void job_give_back(struct job_edit *edit, const char *why);
void job_add_line(struct job_edit *edit, const Peerstream__V1__LogLine *line);
void job_add_update(struct job_edit *edit, const Peerstream__V1__StateUpdate *update);
