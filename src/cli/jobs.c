#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/output.h"
#include "jobs/views.h"

#define LIST_TIMEOUT (30 * SECOND)

static void print_jobs(struct invocation *cli, const json_t *jobs)
{
    struct grid grid = { 0 };
    const json_t *job;
    size_t i;

    GRID_ROW(&grid, "ID", "STATE", "ATTEMPTS", "WORKER", "QUEUED", "RETRY", "ERROR");
    json_array_foreach(jobs, i, job) {
        json_int_t attempts = json_integer_value(json_object_get(job, "Attempts"));

        GRID_ROW(&grid, field_text(job, "ID"), field_text(job, "State"),
                 arena_printf(&cli->arena, "%lld", attempts), field_text(job, "Worker"),
                 age_text(cli, job, "QueuedAt"), age_text(cli, job, "RetryAt"),
                 field_text(job, "Error"));
    }
    grid_print(&grid);
}

static bool run_list(struct invocation *cli, struct error *err)
{
    static const struct control_method method = { PROVISIONER_METHOD("ListJobs"),
                                                  &peerstream__v1__list_jobs_response__descriptor };
    Peerstream__V1__ListJobsRequest request = PEERSTREAM__V1__LIST_JOBS_REQUEST__INIT;
    struct control *control = control_open(cli, err);

    if (control == NULL)
        return false;
    request.task = (char *)flag_text(cli, "task");

    const Peerstream__V1__ListJobsResponse *list =
        control_call(control, &method, &request, LIST_TIMEOUT, &cli->arena, err);
    control_close(control);
    if (list == NULL)
        return false;

    const json_t *jobs = cli_keep(cli, jobs_json(list));
    if (wants_json(cli))
        print_json(jobs);
    else if (list->n_jobs == 0)
        print_note("There are no jobs. They come from the tasks in the gateway's --config.");
    else
        print_jobs(cli, jobs);
    return true;
}

struct reading {
    struct invocation *cli;
    Peerstream__V1__FollowRequest request;
    struct error *err;
    bool ok;
};

static void count_entry(struct reading *reading, uint64_t number)
{
    if (number > reading->request.after + 1)
        print_note("(%" PRIu64 " entries are no longer kept)", number - reading->request.after - 1);
    reading->request.after = number;
}

static void print_and_drop(json_t *value)
{
    print_json_line(value);
    json_decref(value);
}

static void on_line(void *arg, const void *message)
{
    struct reading *reading = arg;
    const Peerstream__V1__LogLine *line = message;
    char *copy = xstrdup(line->text), *rest = copy;

    count_entry(reading, line->number);
    if (wants_json(reading->cli))
        print_and_drop(log_line_json(line));
    while (!wants_json(reading->cli) && rest != NULL)
        print_line("%s %-5s %s: %s", date_text(line->time_ms).text, line->level, line->source,
                   strsep(&rest, "\n"));
    fflush(stdout);
    free(copy);
}

static void on_update(void *arg, const void *message)
{
    struct reading *reading = arg;
    const Peerstream__V1__StateUpdate *update = message;
    json_t *shown = state_update_json(update);

    count_entry(reading, update->number);
    if (wants_json(reading->cli))
        print_json_line(shown);
    else
        print_line("%s: %s%s%s", update->id, field_text(shown, "Status"),
                   is_empty(update->error) ? "" : ": ", update->error);
    fflush(stdout);
    json_decref(shown);
}

static void on_ended(void *arg, const struct error *err)
{
    struct reading *reading = arg;

    reading->ok = err == NULL;
    if (err != NULL)
        *reading->err = *err;
    loop_stop();
}

static void read_once(struct control *control, struct reading *reading)
{
    static const struct control_method log = { PROVISIONER_METHOD("GetLog"),
                                               &peerstream__v1__log_line__descriptor };
    static const struct control_method states = { PROVISIONER_METHOD("GetStateUpdate"),
                                                  &peerstream__v1__state_update__descriptor };
    bool of_resources = flag_is_on(reading->cli, "resources");
    const struct exchange_handler handler = { of_resources ? on_update : on_line, on_ended };

    exchange_send_last(exchange_start(control, of_resources ? &states : &log, 0, &handler, reading),
                       &reading->request);
    loop_run();
}

/* Once it has had something, --follow outlasts a restart or a failover, and resumes where it was.
 */
static bool run_logs(struct invocation *cli, struct error *err)
{
    struct reading reading = { cli, PEERSTREAM__V1__FOLLOW_REQUEST__INIT, err, false };
    struct control *control = control_open(cli, err);

    if (control == NULL)
        return false;
    reading.request.job_id = cli->operands[0];
    reading.request.no_wait = !flag_is_on(cli, "follow");
    for (size_t tried = 1;; tried++) {
        read_once(control, &reading);
        if (reading.ok || err->kind != ERR_UNAVAILABLE)
            break;
        if (tried % control_member_count(control) != 0)
            continue;
        if (reading.request.no_wait || reading.request.after == 0)
            break;
        print_warning("%s; trying again", err->text);
        cli_pause(SECOND);
    }
    control_close(control);
    return reading.ok;
}

static const struct flag list_flags[] = {
    { "task", "NAME", "Only this task's jobs", .kind = FLAG_TEXT },
    { 0 },
};

static const struct flag logs_flags[] = {
    { "follow", NULL, "Go on until the job has succeeded", .kind = FLAG_SWITCH },
    { "resources", NULL, "Show the states of Terraform's resources instead", .kind = FLAG_SWITCH },
    { 0 },
};

const struct command jobs_commands[] = {
    {
        .name = "jobs list",
        .summary = "Show each task's recent jobs",
        .example = "peerstream jobs list --control-addr 127.0.0.1:8502",
        .flags = { list_flags, format_flags, control_flags },
        .run = run_list,
    },
    {
        .name = "jobs logs",
        .operands = "ID",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Show a job's log from its start",
        .example = "peerstream jobs logs --control-addr 127.0.0.1:8502 --follow lb-3",
        .flags = { logs_flags, format_flags, control_flags },
        .run = run_logs,
    },
    { 0 },
};
