#include "worker/worker.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/control.h"
#include "cli/output.h"

static const char *worker_name(struct invocation *cli)
{
    char host[256] = "";

    if (flag_is_given(cli, "name"))
        return flag_text(cli, "name");
    gethostname(host, sizeof(host) - 1);
    return arena_printf(&cli->arena, "%s/%d", host, (int)getpid());
}

static bool run_worker(struct invocation *cli, struct error *err)
{
    const struct worker_options options = {
        .control = control_open(cli, err),
        .task = flag_text(cli, "task"),
        .name = worker_name(cli),
        .command = cli->operands,
        .once = flag_is_on(cli, "once"),
        .note = print_note,
        .warn = print_warning,
    };
    bool ok = options.control != NULL && worker_run(&options, err);

    control_close(options.control);
    return ok;
}

static const struct flag worker_flags[] = {
    { "task", "NAME", "The task whose jobs to run", .required = true },
    { "name", "NAME", "What to call this worker, if not HOST/PID", .kind = FLAG_TEXT },
    { "once", NULL, "Run one job, and exit with 1 if it fails", .kind = FLAG_SWITCH },
    { 0 },
};

const struct command worker_commands[] = {
    {
        .name = "worker",
        .operands = "-- COMMAND...",
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .summary = "Run a command whenever the services that a task watches change",
        .details =
            "The command runs with no shell. It gets the instances as JSON on standard input "
            "and in $PEERSTREAM_INSTANCES_FILE, and the last job's state in "
            "$PEERSTREAM_STATE_FILE, which it may rewrite. Its output becomes the job's log. "
            "If it fails, the job is retried; if the job's lock is lost, it is stopped.",
        .example = "peerstream worker --control-addr 127.0.0.1:8502 --task lb -- ./update-haproxy",
        .flags = { worker_flags, control_flags },
        .run = run_worker,
    },
    { 0 },
};
