/* UpdateJob and StoreLog. What has arrived goes in rounds: renew the lock at the leader, then store
 * the lines. Whatever arrives meanwhile makes up the next round. */
#include "jobs/tasks.h"
#include "jobs/terraform.h"

#define MAX_ROUND (MAX_JOURNAL / 4)        /* With this much waiting, the client is held back. */
#define YEAR_10000 (253402300800 * SECOND) /* Dates are shown with four digits. */

struct round_entry {
    uint64_t sequence;
    Peerstream__V1__LogLine *line;
    Peerstream__V1__StateUpdate *update; /* May be NULL. */
};

struct round {
    struct arena arena;
    struct round_entry **entries;
    size_t n_entries;
    bool is_due; /* A message came, if only a heartbeat. */
};

struct job_update {
    struct jobs *jobs;
    struct grpc_call *call; /* NULL once it has ended. */
    struct token_watch *watch;
    bool takes_events;
    char *job_id, *lock;
    struct round waiting, current;
    bool is_busy, is_half_closed;
};

static void round_fini(struct round *round)
{
    arena_fini(&round->arena);
    *round = (struct round){ 0 };
}

static void update_free(struct job_update *update)
{
    round_fini(&update->waiting);
    round_fini(&update->current);
    token_watch_free(update->watch);
    free(update->job_id);
    free(update->lock);
    free(update);
}

/* Ends the call. What is waiting is dropped. */
static void refuse(struct job_update *update, const struct error *err)
{
    struct grpc_status status = grpc_status_of(err);

    if (update->call != NULL)
        grpc_call_finish(update->call, &status);
    update->call = NULL;
    round_fini(&update->waiting);
}

static void advance(struct job_update *update);

static void end_round(void *arg, const struct error *err)
{
    struct job_update *update = arg;

    update->is_busy = false;
    round_fini(&update->current);
    if (err != NULL)
        refuse(update, err);
    advance(update);
}

static bool prepare_round(void *arg, struct batch *batch, struct error *err)
{
    const struct job_update *update = arg;
    const struct db *db = update->jobs->db;
    const Stored__Job *job = job_locked(db, update->job_id, update->lock, err);
    struct job_edit edit;

    if (job == NULL)
        return false;
    job_edit(&edit, db, batch, job);
    for (size_t i = 0; i < update->current.n_entries; i++) {
        const struct round_entry *entry = update->current.entries[i];

        if (entry->sequence != 0 && entry->sequence <= edit.job->sequence)
            continue;
        edit.job->sequence = MAX(edit.job->sequence, entry->sequence);
        job_add_line(&edit, entry->line);
        if (entry->update != NULL)
            job_add_update(&edit, entry->update);
    }
    job_save(&edit);
    return true;
}

static void on_renewed(void *arg, json_t *answer UNUSED, const struct error *err)
{
    static const struct write_ops ops = { prepare_round, end_round };
    struct job_update *update = arg;

    if (err != NULL || update->current.n_entries == 0)
        end_round(update, err);
    else
        db_submit(update->jobs->db,
                  task_scope(job_task_name(&update->current.arena, update->job_id)), &ops, update);
}

/* May free the update. */
static void advance(struct job_update *update)
{
    static const Peerstream__V1__UpdateJobResponse stored =
        PEERSTREAM__V1__UPDATE_JOB_RESPONSE__INIT;

    if (update->is_busy)
        return;
    if (update->waiting.is_due) {
        update->is_busy = true;
        update->current = update->waiting;
        update->waiting = (struct round){ 0 };
        if (update->call != NULL)
            grpc_call_resume(update->call);
        scheduler_heartbeat(update->jobs, update->job_id, update->lock, on_renewed, update);
    } else if (update->call == NULL) {
        update_free(update);
    } else if (update->is_half_closed) {
        grpc_call_send_message(update->call, &stored);
        grpc_call_finish(update->call, &(struct grpc_status){ .code = GRPC_OK });
        update_free(update);
    }
}

static bool identify(struct job_update *update, const char *job_id, const char *lock,
                     struct error *err)
{
    if (update->job_id == NULL && (is_empty(job_id) || is_empty(lock)))
        return failure(err, ERR_INVALID, "a stream's first message needs job_id and lock");
    if (update->job_id == NULL) {
        update->job_id = xstrdup(job_id);
        update->lock = xstrdup(lock);
    }
    if ((!is_empty(job_id) && !streq(job_id, update->job_id)) ||
        (!is_empty(lock) && !streq(lock, update->lock)))
        return failure(err, ERR_INVALID, "a stream serves one attempt at one job; open another");
    update->waiting.is_due = true;
    return true;
}

static void add_entry(struct round *round, uint64_t sequence, const Peerstream__V1__LogLine *line,
                      const Peerstream__V1__StateUpdate *state)
{
    struct arena *arena = &round->arena;
    struct round_entry *entry = ARENA_NEW(arena, struct round_entry);

    entry->sequence = sequence;
    entry->line = arena_copy(arena, line, sizeof(*line));
    entry->line->source = text_cut(arena, line->source, MAX_SHORT_TEXT);
    entry->line->level =
        is_empty(line->level) ? "info" : text_cut(arena, line->level, MAX_SHORT_TEXT);
    entry->line->text = text_cut(arena, line->text, MAX_LOG_TEXT);
    if (line->time_ms <= 0 || line->time_ms >= YEAR_10000)
        entry->line->time_ms = clock_wall();
    entry->update = state != NULL ? pb_copy(arena, state) : NULL;
    LIST_ADD(arena, round, entries, entry);
}

static bool take_line(struct job_update *update, struct arena *scratch, struct bytes message,
                      struct error *err)
{
    const Peerstream__V1__UpdateJobRequest *request =
        pb_unpack(scratch, &peerstream__v1__update_job_request__descriptor, message, err);

    if (request == NULL || !identify(update, request->job_id, request->lock, err))
        return false;
    if (request->line != NULL)
        add_entry(&update->waiting, request->sequence, request->line, NULL);
    return true;
}

static bool take_event(struct job_update *update, struct arena *scratch, struct bytes message,
                       struct error *err)
{
    const Peerstream__V1__StoreLogRequest *request =
        pb_unpack(scratch, &peerstream__v1__store_log_request__descriptor, message, err);
    struct terraform_event event;

    if (request == NULL || !identify(update, request->job_id, request->lock, err))
        return false;
    if (!is_empty(request->event)) {
        terraform_read(scratch, request->event, &event);
        add_entry(&update->waiting, request->sequence, &event.line,
                  event.has_update ? &event.update : NULL);
    }
    return true;
}

static void on_message(void *arg, struct bytes message)
{
    struct job_update *update = arg;
    struct arena scratch = { 0 };
    struct error err;

    if (!(update->takes_events ? take_event : take_line)(update, &scratch, message, &err))
        refuse(update, &err);
    else if (update->waiting.arena.used >= MAX_ROUND)
        grpc_call_pause(update->call);
    arena_fini(&scratch);
    advance(update);
}

static void on_half_closed(void *arg)
{
    struct job_update *update = arg;
    struct error err;

    update->is_half_closed = true;
    if (update->job_id == NULL) {
        error_set(&err, ERR_INVALID, "the stream ended without a message");
        refuse(update, &err);
    }
    advance(update);
}

static void on_closed(void *arg, const struct grpc_status *status UNUSED)
{
    struct job_update *update = arg;

    update->call = NULL;
    advance(update);
}

static void on_token_ended(void *arg, const struct error *why)
{
    struct job_update *update = arg;

    if (update->call != NULL)
        rpc_refuse_token(update->call, why);
    update->call = NULL;
    round_fini(&update->waiting);
    advance(update);
}

static void serve(struct jobs *jobs, struct grpc_call *call, bool takes_events)
{
    static const struct grpc_handler handler = { .message = on_message,
                                                 .half_closed = on_half_closed,
                                                 .closed = on_closed };
    struct job_update *update = NEW(struct job_update);

    update->jobs = jobs;
    update->call = call;
    update->watch = token_watch_new(jobs->auth, actor_present(), on_token_ended, update);
    update->takes_events = takes_events;
    grpc_call_attach(call, &handler, update);
}

void serve_update_job(void *jobs, struct grpc_call *call)
{
    serve(jobs, call, false);
}

void serve_store_log(void *jobs, struct grpc_call *call)
{
    serve(jobs, call, true);
}
