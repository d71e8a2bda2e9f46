/* The cluster's tasks. Each member stores those of its own configuration, so that whichever leads
 * knows them all. Where two members define one name, the first in the list of members counts. */
#pragma once

#include "base/loop.h"
#include "jobs/input.h"
#include "jobs/job.h"
#include "net/backoff.h"

/* After a write has failed. */
#define FIRST_RETRY ((int64_t)200)
#define LONGEST_RETRY (5 * SECOND)

/* One for each name that is defined or has jobs. It lasts as long as the gateway. */
struct task {
    struct jobs *jobs;
    char *name;
    Stored__TaskDefinition *definition; /* NULL while no member defines it. */
    struct arena arena;                 /* Of the definition. */
    struct timer *wake;

    /* The leader's: see scheduler.c. */
    bool is_dirty; /* What it watches may differ from what a worker was last given. */
    bool is_writing, is_expiring;
    struct job_input input; /* While it is being compared. */
    struct backoff backoff;
    int64_t idle_until;
    char lock[UUID_SIZE]; /* Of the running job, */
    int64_t heard_at;     /* and when its worker last spoke. */

    /* Any member's: see rpc_acquire.c. */
    struct job_waiter *waiters;
    bool is_claiming;
    int64_t withheld_until; /* A worker whose lock a restore took away may run until then. */
};

NEVER_NULL struct tasks *tasks_new(struct jobs *jobs);
void tasks_free(struct tasks *tasks);

struct task *tasks_find(const struct tasks *tasks, const char *name);
/* Whether this member has been given its own yet. */
bool tasks_are_configured(const struct tasks *tasks);
/* By name, ending with NULL. The caller frees the array. */
NEVER_NULL struct task **tasks_sorted(const struct tasks *tasks);
/* Has the job's task look at its records, later in this turn of the loop. Either may be NULL. */
void tasks_note_job(struct tasks *tasks, const Stored__Job *old, const Stored__Job *now);

/* What a task does when it wakes. Each returns in how many ms to wake again, or NEVER. */
int64_t scheduler_step(struct task *task);
int64_t waiters_step(struct task *task);

void scheduler_answer_heartbeats(struct jobs *jobs);
/* Renews a lock at the leader. ERR_CONFLICT means that it is lost. */
void scheduler_heartbeat(struct jobs *jobs, const char *job_id, const char *lock,
                         cluster_answer_fn *done, void *arg);

/* Reads the configuration's `task` blocks into `arena`, borrowing their strings. */
MUST_USE bool tasks_read(const struct config *config, struct arena *arena,
                         Stored__Declared *declared, struct error *err);
