#include "jobs/follow.h"

#include <utlist.h>

#include "base/loop.h"
#include "jobs/job.h"

#define MAX_BACKLOG (32 * KIB)

enum {
    MAX_FOLLOWERS = 1000
};

struct followers {
    struct db *db;
    struct follower *list;
    size_t count;
    struct timer *wake;
};

struct follower {
    struct followers *followers;
    struct grpc_call *call;
    struct token_watch *watch;
    char *job_id;
    enum journal_kind kind;
    struct journal_cursor cursor;
    uint64_t last; /* The number to end after, if the job has not ended before. */
    struct follower *prev, *next;
};

static void follower_free(struct follower *follower)
{
    DL_DELETE(follower->followers->list, follower);
    follower->followers->count--;
    token_watch_free(follower->watch);
    free(follower->job_id);
    free(follower);
}

static void finish(struct follower *follower, enum grpc_code code, const char *message)
{
    grpc_call_finish(follower->call, &(struct grpc_status){ .code = code, .message = message });
    follower_free(follower);
}

static void pump(void *arg)
{
    struct follower *follower = arg;
    const struct db *db = follower->followers->db;
    const Stored__Job *job = job_find(db, follower->job_id);
    struct bytes entry;

    if (job == NULL) {
        finish(follower, GRPC_NOT_FOUND, "the job is no longer kept");
        return;
    }
    while (grpc_call_backlog(follower->call) < MAX_BACKLOG &&
           follower->cursor.after < follower->last &&
           journal_next(db, job, follower->kind, &follower->cursor, &entry))
        grpc_call_send(follower->call, entry, NULL);

    /* A finished call has only a short while to drain, which a slow reader would miss. */
    if (grpc_call_backlog(follower->call) == 0 &&
        (follower->cursor.after >= follower->last || job->job->state == JOB_SUCCEEDED))
        finish(follower, GRPC_OK, NULL);
}

static void pump_all(void *arg)
{
    const struct followers *followers = arg;
    struct follower *follower, *next;

    DL_FOREACH_SAFE(followers->list, follower, next)
        pump(follower);
}

static void on_closed(void *arg, const struct grpc_status *status UNUSED)
{
    follower_free(arg);
}

static void on_token_ended(void *arg, const struct error *why)
{
    struct follower *follower = arg;

    rpc_refuse_token(follower->call, why);
    follower_free(follower);
}

static void follow(struct rpc *rpc, const Stored__Job *job, enum journal_kind kind)
{
    static const struct grpc_handler handler = { .drained = pump, .closed = on_closed };
    const Peerstream__V1__FollowRequest *request = rpc->request;
    struct followers *followers = jobs_of(rpc)->followers;
    struct follower *follower = NEW(struct follower);

    follower->followers = followers;
    follower->job_id = xstrdup(request->job_id);
    follower->kind = kind;
    follower->cursor.after = request->after;
    follower->last = request->no_wait ? journal_of(job, kind)->entries : UINT64_MAX;
    follower->watch = token_watch_new(jobs_of(rpc)->auth, rpc->actor, on_token_ended, follower);
    follower->call = rpc_release(rpc);
    DL_APPEND(followers->list, follower);
    followers->count++;
    grpc_call_attach(follower->call, &handler, follower);
    grpc_call_send_headers(follower->call, NULL);
    pump(follower);
}

/* A member that could not catch up serves what it has, and fails only for a job that it lacks. */
static void admit(struct rpc *rpc, enum journal_kind kind, const struct error *behind)
{
    const Peerstream__V1__FollowRequest *request = rpc->request;
    const Stored__Job *job = job_find(jobs_of(rpc)->db, request->job_id);
    struct error err;

    if (rpc->call == NULL) {
        rpc_release(rpc);
    } else if (job == NULL) {
        error_set(&err, ERR_NOT_FOUND, "there is no job \"%.80s\"; see `peerstream jobs list`",
                  request->job_id);
        rpc_fail(rpc, behind != NULL ? behind : &err);
    } else if (jobs_of(rpc)->followers->count >= MAX_FOLLOWERS) {
        error_set(&err, ERR_LIMIT, "%d readers follow jobs already, which is the limit",
                  MAX_FOLLOWERS);
        rpc_fail(rpc, &err);
    } else {
        follow(rpc, job, kind);
    }
}

static void admit_to_log(void *rpc, const struct error *behind)
{
    admit(rpc, JOURNAL_LOG, behind);
}

static void admit_to_states(void *rpc, const struct error *behind)
{
    admit(rpc, JOURNAL_STATES, behind);
}

void serve_get_log(struct rpc *rpc)
{
    db_barrier(jobs_of(rpc)->db, admit_to_log, rpc);
}

void serve_get_state_update(struct rpc *rpc)
{
    db_barrier(jobs_of(rpc)->db, admit_to_states, rpc);
}

struct followers *followers_new(struct db *db)
{
    struct followers *followers = NEW(struct followers);

    followers->db = db;
    followers->wake = timer_new(pump_all, followers);
    return followers;
}

void followers_free(struct followers *followers)
{
    timer_free(followers->wake);
    free(followers);
}

void followers_wake(struct followers *followers)
{
    if (followers->list != NULL)
        timer_defer(followers->wake);
}
