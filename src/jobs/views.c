#include "jobs/views.h"

#include "base/json.h"
#include "jobs/tasks.h"

enum {
    LAST_LINES = 200,
    LINES_IN_A_PAGE = 1000
};

void jobs_list(const struct jobs *jobs, const char *task, struct arena *arena,
               Peerstream__V1__ListJobsResponse *list)
{
    struct task **tasks = tasks_sorted(jobs->tasks);

    peerstream__v1__list_jobs_response__init(list);
    for (struct task **each = tasks; *each != NULL; each++) {
        const char *name = (*each)->name;
        uint64_t last = task_record(jobs->db, name)->last_job;

        if (!is_empty(task) && !streq(task, name))
            continue;
        for (uint64_t back = MIN(last, JOBS_KEPT); back > 0; back--) {
            const Stored__Job *job = job_numbered(jobs->db, name, last + 1 - back);

            if (job != NULL)
                LIST_ADD(arena, list, jobs, job->job);
        }
    }
    free(tasks);
}

static const char *name_in(const char *const *names, size_t count, unsigned value)
{
    return value < count && names[value] != NULL ? names[value] : "unknown";
}

static json_t *job_json(const Peerstream__V1__Job *job)
{
    static const char *const states[] = {
        [JOB_QUEUED] = "queued", [JOB_RUNNING] = "running", [JOB_SUCCEEDED] = "succeeded"
    };

    return json_pack("{ss ss ss sI ss ss so so so so}", "ID", job->id, "Task", job->task, "State",
                     name_in(states, ARRAY_LEN(states), job->state), "Attempts",
                     (json_int_t)job->attempts, "Worker", job->worker, "Error", job->error,
                     "QueuedAt", json_of_date(job->queued_at_ms), "StartedAt",
                     json_of_date(job->started_at_ms), "EndedAt", json_of_date(job->ended_at_ms),
                     "RetryAt", json_of_date(job->retry_at_ms));
}

json_t *jobs_json(const Peerstream__V1__ListJobsResponse *list)
{
    json_t *shown = json_array();

    for (size_t i = 0; i < list->n_jobs; i++)
        json_array_append_new(shown, job_json(list->jobs[i]));
    return shown;
}

json_t *log_line_json(const Peerstream__V1__LogLine *line)
{
    return json_pack("{sI so ss ss ss}", "Number", (json_int_t)line->number, "Time",
                     json_of_date(line->time_ms), "Source", line->source, "Level", line->level,
                     "Text", line->text);
}

json_t *state_update_json(const Peerstream__V1__StateUpdate *update)
{
    static const char *const statuses[] = { [UPDATE_PLANNED] = "planned",
                                            [UPDATE_APPLYING] = "applying",
                                            [UPDATE_COMPLETE] = "complete",
                                            [UPDATE_ERRORED] = "errored" };

    return json_pack("{ss ss ss ss ss}", "ID", update->id, "Status",
                     name_in(statuses, ARRAY_LEN(statuses), update->status), "Action",
                     update->action, "ProviderID", update->provider_id, "Error", update->error);
}

json_t *jobs_all_json(const struct jobs *jobs)
{
    struct arena arena = { 0 };
    Peerstream__V1__ListJobsResponse list;

    jobs_list(jobs, "", &arena, &list);
    json_t *shown = jobs_json(&list);
    arena_fini(&arena);
    return shown;
}

static json_t *log_page(const struct db *db, const Stored__Job *job, uint64_t after,
                        struct arena *arena)
{
    struct journal_cursor cursor = { .after = after };
    json_t *lines = json_array();
    struct bytes entry;
    struct error unused;

    if (after == JOB_LAST_LINES)
        cursor.after = MAX(job->log->entries, LAST_LINES) - LAST_LINES;
    while (json_array_size(lines) < LINES_IN_A_PAGE &&
           journal_next(db, job, JOURNAL_LOG, &cursor, &entry)) {
        const void *line = pb_unpack(arena, &peerstream__v1__log_line__descriptor, entry, &unused);

        if (line != NULL)
            json_array_append_new(lines, log_line_json(line));
    }
    return lines;
}

static json_t *latest_states(const struct db *db, const Stored__Job *job, struct arena *arena)
{
    struct journal_cursor cursor = { 0 };
    struct map latest = { 0 };
    json_t *resources = json_array();
    Peerstream__V1__StateUpdate *update;
    struct bytes entry;
    struct error unused;

    while (journal_next(db, job, JOURNAL_STATES, &cursor, &entry)) {
        update = pb_unpack(arena, &peerstream__v1__state_update__descriptor, entry, &unused);
        if (update == NULL)
            continue;

        const Peerstream__V1__StateUpdate *earlier = map_put(&latest, update->id, update);
        if (earlier != NULL && is_empty(update->action))
            update->action = earlier->action; /* A diagnostic has none. */
    }
    MAP_FOREACH(&latest, update)
        json_array_append_new(resources, state_update_json(update));
    map_fini(&latest, NULL);
    return resources;
}

json_t *jobs_one_json(const struct jobs *jobs, const char *id, uint64_t after)
{
    const Stored__Job *job = job_find(jobs->db, id);
    struct arena arena = { 0 };

    if (job == NULL)
        return NULL;

    json_t *shown = job_json(job->job);
    json_object_set_new(shown, "LogLines", json_integer((json_int_t)job->log->entries));
    json_object_set_new(shown, "Log", log_page(jobs->db, job, after, &arena));
    json_object_set_new(shown, "Resources", latest_states(jobs->db, job, &arena));
    arena_fini(&arena);
    return shown;
}
