#include "jobs/follow.h"
#include "jobs/tasks.h"

static void on_job_changed(void *arg, const struct record *old, const struct record *now)
{
    struct jobs *jobs = arg;

    tasks_note_job(jobs->tasks, old != NULL ? old->message : NULL,
                   now != NULL ? now->message : NULL);
    followers_wake(jobs->followers);
}

struct jobs *jobs_new(struct db *db, struct catalog *catalog, struct cluster *cluster)
{
    static const struct table tables[] = {
        { .name = JOB_TABLE, .type = &stored__job__descriptor, .changed = on_job_changed },
        { .name = CHUNK_TABLE, .type = &stored__chunk__descriptor },
        { .name = TASK_STATE_TABLE, .type = &stored__task_state__descriptor },
    };
    struct jobs *jobs = NEW(struct jobs);

    *jobs = (struct jobs){ .db = db, .catalog = catalog, .cluster = cluster };
    jobs->tasks = tasks_new(jobs);
    jobs->followers = followers_new(db);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        db_add_table(db, &tables[i], jobs);
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    if (jobs == NULL)
        return;
    followers_free(jobs->followers);
    tasks_free(jobs->tasks);
    free(jobs->bindings);
    free(jobs);
}

void jobs_serve(struct jobs *jobs, const struct rpc_port *port)
{
    static const struct rpc_method methods[] = {
        { PROVISIONER_METHOD("AcquireJob"), ACCESS_ADMIN, RPC_TAKES(acquire_job_request),
          .serve = serve_acquire_job },
        { PROVISIONER_METHOD("UpdateJob"), ACCESS_ADMIN, .serve_stream = serve_update_job },
        { PROVISIONER_METHOD("StoreLog"), ACCESS_ADMIN, .serve_stream = serve_store_log },
        { PROVISIONER_METHOD("CompleteJob"), ACCESS_ADMIN, RPC_TAKES(complete_job_request),
          .serve = serve_complete_job },
        { PROVISIONER_METHOD("CancelJob"), ACCESS_ADMIN, RPC_TAKES(cancel_job_request),
          .serve = serve_cancel_job },
        { PROVISIONER_METHOD("ListJobs"), ACCESS_READ, RPC_TAKES(list_jobs_request),
          .serve = serve_list_jobs },
        { PROVISIONER_METHOD("GetLog"), ACCESS_READ, RPC_TAKES(follow_request),
          .serve = serve_get_log },
        { PROVISIONER_METHOD("GetStateUpdate"), ACCESS_READ, RPC_TAKES(follow_request),
          .serve = serve_get_state_update },
        { 0 },
    };

    jobs->auth = port->auth;
    jobs->bindings = rpc_serve(port, methods, jobs);
}
