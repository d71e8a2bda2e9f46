#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench/bench.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"

#define MAX_PEERS 1000000
#define MAX_SERVICES 100000
#define MAX_INSTANCES 60000 /* Each has a port of its own. */
#define MAX_ROUNDS 1000000
#define LOG_EVERY_MS (5 * SECOND)

static const struct flag bench_flags[] = {
    { "peers", "N", "Peerings to hold", FLAG_NUMBER, .fallback = "100" },
    { "services", "N", "Services that each peer imports", FLAG_NUMBER, .fallback = "20" },
    { "instances", "N", "Instances in each of them", FLAG_NUMBER, .fallback = "5" },
    { "client-certs", NULL, "Present a certificate, as a gateway does and Consul does not",
      .kind = FLAG_SWITCH },
    { "pid", "PID|@FILE", "The hub's process on this machine, for its CPU time and memory",
      .kind = FLAG_TEXT },
    { "rounds", "N", "update: changes to make, one after another", FLAG_NUMBER, .fallback = "20" },
    { "stuck-peers", "N", "update: peers that read nothing until the changes are over", FLAG_NUMBER,
      .fallback = "0" },
    { "heartbeat-interval", "DURATION", "heartbeat: the interval that the hub is set to",
      FLAG_DURATION, .fallback = "15s" },
    { "duration", "DURATION", "heartbeat: how long to count", FLAG_DURATION, .fallback = "30s" },
    { "import-services", "N", "import: services that one peer sends the hub", FLAG_NUMBER,
      .fallback = "200" },
    { "import-instances", "N", "import: instances in each of them", FLAG_NUMBER, .fallback = "50" },
    { "timeout", "DURATION", "Give up on a step that gets no further for this long", FLAG_DURATION,
      .fallback = "30s" },
    { 0 },
};

/* A terminal gets one line that is redrawn, and a log a line now and then. */
static void show_progress(const char *step, size_t done, size_t total)
{
    static int64_t next_line;

    if (isatty(STDERR_FILENO)) {
        fputs("\r\033[K", stderr);
        if (step != NULL)
            fprintf(stderr, "%s: %zu of %zu", step, done, total);
    } else if (step == NULL) {
        next_line = 0;
    } else if (clock_now() >= next_line) {
        print_note("%s: %zu of %zu", step, done, total);
        next_line = clock_now() + LOG_EVERY_MS;
    }
}

static bool read_count(struct invocation *cli, const char *name, size_t least, size_t most,
                       size_t *count, struct error *err)
{
    *count = flag_number(cli, name);
    return (*count >= least && *count <= most) ||
           misuse(cli, err, "--%s must be from %zu to %zu", name, least, most);
}

static bool read_time(struct invocation *cli, const char *name, int64_t *ms, struct error *err)
{
    *ms = flag_duration(cli, name);
    return *ms > 0 || misuse(cli, err, "--%s must be more than zero", name);
}

static bool read_scenarios(struct invocation *cli, struct bench_options *options, struct error *err)
{
    static char *const usual[] = { "heartbeat", "update", "storm", "import", NULL };

    options->scenarios = cli->operand_count > 0 ? cli->operands : usual;
    for (char *const *name = options->scenarios; *name != NULL; name++) {
        if (!bench_has_scenario(*name))
            return misuse(cli, err,
                          "no scenario is called \"%s\"; there are heartbeat, update, storm, "
                          "restart and import",
                          *name);
        if (streq(*name, "update") && options->exported.services == 0)
            return misuse(cli, err, "the update scenario needs --services of 1 or more");
        if (streq(*name, "heartbeat") && options->duration_ms < options->heartbeat_interval_ms)
            return misuse(cli, err, "--duration must be at least --heartbeat-interval");
    }
    return true;
}

static bool read_options(struct invocation *cli, struct bench_options *o, struct error *err)
{
    *o = (struct bench_options){
        .client_certificates = flag_is_on(cli, "client-certs"),
        .pid = flag_text(cli, "pid"),
        .progress = show_progress,
    };
    return read_count(cli, "peers", 1, MAX_PEERS, &o->peers, err) &&
           read_count(cli, "services", 0, MAX_SERVICES, &o->exported.services, err) &&
           read_count(cli, "instances", 1, MAX_INSTANCES, &o->exported.instances, err) &&
           read_count(cli, "import-services", 1, MAX_SERVICES, &o->imported.services, err) &&
           read_count(cli, "import-instances", 1, MAX_INSTANCES, &o->imported.instances, err) &&
           read_count(cli, "rounds", 1, MAX_ROUNDS, &o->rounds, err) &&
           read_count(cli, "stuck-peers", 0, o->peers - 1, &o->stuck_peers, err) &&
           read_time(cli, "heartbeat-interval", &o->heartbeat_interval_ms, err) &&
           read_time(cli, "duration", &o->duration_ms, err) &&
           read_time(cli, "timeout", &o->patience_ms, err) && read_scenarios(cli, o, err) &&
           api_options(cli, &o->api, err);
}

/* The table has a column for each scenario, and those of these rows that any of them fills. */
static const struct figure_row {
    const char *title, *key, *inner_key;
    int decimals;
} rows[] = {
    { "expected", "Expected", NULL, 0 },
    { "verified", "Verified", NULL, 0 },
    { "missed heartbeats", "MissedHeartbeats", NULL, 0 },
    { "lost streams", "LostStreams", NULL, 0 },
    { "failed dials", "FailedDials", NULL, 0 },
    { "seconds", "Seconds", NULL, 3 },
    { "per second", "PerSecond", NULL, 0 },
    { "p50 (ms)", "LatencyMillis", "P50", 1 },
    { "p99 (ms)", "LatencyMillis", "P99", 1 },
    { "max (ms)", "LatencyMillis", "Max", 1 },
    { "to every peer, p50 (ms)", "SpreadMillis", "P50", 1 },
    { "bytes each", "BytesEach", NULL, 0 },
    { "hub CPU (s)", "HubCPUSeconds", NULL, 3 },
    { "hub CPU each (us)", "HubCPUMicrosEach", NULL, 1 },
    { "hub memory (MiB)", "HubResidentMiB", NULL, 1 },
    { "hub memory per peer (KiB)", "HubKiBPerPeer", NULL, 1 },
    { "generator CPU (s)", "GeneratorCPUSeconds", NULL, 3 },
};

static bool fill_row(struct arena *arena, const struct figure_row *row, const json_t *results,
                     const char **cells)
{
    const json_t *result;
    bool filled = false;
    size_t i;

    cells[0] = row->title;
    json_array_foreach(results, i, result) {
        const json_t *value = json_object_get(result, row->key);

        if (row->inner_key != NULL)
            value = json_object_get(value, row->inner_key);
        cells[1 + i] =
            value ? arena_printf(arena, "%.*f", row->decimals, json_number_value(value)) : "";
        filled = filled || value != NULL;
    }
    return filled;
}

static void print_table(struct arena *arena, const json_t *results)
{
    const char **cells = ARENA_ARRAY(arena, const char *, json_array_size(results) + 2);
    struct grid grid = { 0 };

    cells[0] = "scenario";
    for (size_t i = 0; i < json_array_size(results); i++)
        cells[1 + i] = field_text(json_array_get(results, i), "Scenario");
    grid_row(&grid, cells);
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        if (fill_row(arena, &rows[i], results, cells))
            grid_row(&grid, cells);
    }
    grid_print(&grid);
}

static bool run_bench(struct invocation *cli, struct error *err)
{
    struct bench_options options;

    if (!read_options(cli, &options, err))
        return false;
    json_t *results = cli_keep(cli, json_array());
    bool ok = bench_run(&options, results, err);

    if (wants_json(cli))
        print_json(results);
    else if (json_array_size(results) > 0)
        print_table(&cli->arena, results);
    return ok;
}

const struct command bench_commands[] = {
    {
        .name = "bench",
        .operands = "[SCENARIO...]",
        .max_operands = ANY_NUMBER,
        .summary = "Load a hub with many real peerings, and measure it",
        .details =
            "The hub may be a gateway or a Consul. The peers connect once, and then run the "
            "scenarios in the order given; by default all but restart.\n"
            "heartbeat counts the hub's heartbeats. update changes one instance at a time and "
            "times its way to every peer. storm cuts all peers off and has them dial at once. "
            "restart waits for you to restart the hub, and times the peers' return. import has "
            "one peer send the hub a large catalog.\n"
            "Everything that it makes is named bench-*, and is removed at the end, also after "
            "Ctrl-C. Its peers dial the address in the hub's tokens, and receive all of the hub's "
            "own services. Real peers with an export of * receive its services too. It exits with "
            "1 if anything was lost or missed.",
        .example = "peerstream bench update storm --peers 1000 --pid @/run/hub.pid\n"
                   "peerstream bench heartbeat --peers 10000 --duration 1m --format json",
        .flags = { bench_flags, format_flags, api_flags },
        .run = run_bench,
    },
    { 0 },
};
