#include "bench/bench.h"

#include "bench/scenarios.h"

bool bench_has_scenario(const char *name)
{
    return scenario_find(name) != NULL;
}

static bool judge(const struct trial *trial, struct error *err)
{
    size_t lost = trial->fleet->tally.lost_streams;

    if (trial->verified != trial->expected)
        return failure(err, ERR_UNAVAILABLE, "verified %zu of %zu", trial->verified,
                       trial->expected);
    return lost == 0 || failure(err, ERR_UNAVAILABLE, "lost %zu streams", lost);
}

static bool try_scenario(struct stage *stage, const struct scenario *scenario, int64_t idle_bytes,
                         json_t *results, struct error *err)
{
    const struct error *trouble = &stage->fleet->trouble;
    struct trial trial = {
        .stage = stage,
        .run = stage->run,
        .fleet = stage->fleet,
        .number = json_array_size(results),
        .result = json_pack("{ss}", "Scenario", scenario->name),
        .latency = &stage->fleet->tally.latency,
    };
    bool ok = scenario->run(&trial, err) && judge(&trial, err);

    if (trial.began) {
        trial_report(&trial, idle_bytes);
        json_array_append(results, trial.result);
    }
    json_decref(trial.result);
    if (!ok && trouble->kind != 0 && !stage->run->interrupted) {
        struct error cause = *err;

        error_set(err, cause.kind, "%s; the last peer in trouble: %s", cause.text, trouble->text);
    }
    return ok || failure_in(err, "%s", scenario->name);
}

static bool try_all(struct stage *stage, json_t *results, struct error *err)
{
    const struct bench_options *options = stage->run->options;
    struct usage idle;

    /* Memory per peer covers a peering's records, and not the catalog that all share. */
    if (!stage_catalog(stage, err) || !hub_usage(options, &idle, err) ||
        !stage_peerings(stage, err) ||
        !try_scenario(stage, &scenario_connect, idle.resident_bytes, results, err))
        return false;
    for (char *const *name = options->scenarios; *name != NULL; name++) {
        if (!try_scenario(stage, scenario_find(*name), idle.resident_bytes, results, err))
            return false;
    }
    return true;
}

static bool try_and_remove(struct stage *stage, json_t *results, struct error *err)
{
    bool ok = try_all(stage, results, err);
    struct error removal;

    fleet_hang_up(stage->fleet);
    stage->run->interrupted = false; /* It takes another signal to stop the removal. */
    if (stage_remove(stage, &removal))
        return ok;

    struct error first = ok ? (struct error){ 0 } : *err;

    return failure(err, removal.kind,
                   "%s%speerings, nodes and exports named %s* may be left on the hub: %s",
                   first.text, ok ? "" : "; ", stage->run->prefix, removal.text);
}

/* Before anything is made, so that a wrong flag gets a plain error. */
static bool check_setting(struct run *run, struct error *err)
{
    struct usage usage;

    return usage_allow_connections(run->options->peers, err) &&
           hub_usage(run->options, &usage, err) &&
           run_call(run, "GET", "/v1/status/leader", NULL, NULL, err);
}

bool bench_run(const struct bench_options *options, json_t *results, struct error *err)
{
    struct run run;
    struct fleet fleet;
    struct stage stage = { .run = &run, .fleet = &fleet };
    bool ok = run_init(&run, options, err) && check_setting(&run, err);

    if (ok) {
        ok = fleet_init(&fleet, &run, err) && try_and_remove(&stage, results, err);
        fleet_fini(&fleet);
    }
    run_fini(&run);
    return ok;
}
