#include "bench/bench.h"

#include "bench/scenarios.h"

bool bench_has_scenario(const char *name)
{
    return scenario_find(name) != NULL;
}

/* A loss is reported at the end, since the scenarios after it can still run. */
static bool judge(const struct trial *trial, struct error *err)
{
    size_t lost = trial->fleet->tally.lost_streams;

    if (trial->verified != trial->expected)
        return failure(err, ERR_UNAVAILABLE, "verified %zu of %zu", trial->verified,
                       trial->expected);
    return lost == 0 || failure(err, ERR_UNAVAILABLE, "lost %zu streams", lost);
}

static void explain(const struct trial *trial, const char *name, struct error *err)
{
    const struct error *trouble = &trial->fleet->trouble;
    struct error cause = *err;
    bool add = trouble->kind != 0 && !trial->run->interrupted;

    error_set(err, cause.kind, "%s: %s%s%s", name, cause.text,
              add ? "; the last peer in trouble: " : "", add ? trouble->text : "");
}

/* What a run's scenarios share. */
struct series {
    struct stage *stage;
    struct usage idle; /* The hub's, with the catalog that all peers share but no peering. */
    json_t *results;
    struct error loss; /* The latest, if its kind is set. */
};

static bool try_scenario(struct series *series, const struct scenario *scenario, struct error *err)
{
    struct stage *stage = series->stage;
    struct trial trial = {
        .stage = stage,
        .run = stage->run,
        .fleet = stage->fleet,
        .number = json_array_size(series->results),
        .result = json_pack("{ss}", "Scenario", scenario->name),
        .latency = &stage->fleet->tally.latency,
    };
    bool ok = scenario->run(&trial, err);

    if (!ok)
        explain(&trial, scenario->name, err);
    else if (!judge(&trial, &series->loss))
        explain(&trial, scenario->name, &series->loss);
    if (trial.began) {
        trial_report(&trial, series->idle.resident_bytes);
        json_array_append(series->results, trial.result);
    }
    json_decref(trial.result);
    return ok;
}

static bool try_all(struct stage *stage, json_t *results, struct error *err)
{
    const struct bench_options *options = stage->run->options;
    struct series series = { .stage = stage, .results = results };

    if (!stage_catalog(stage, err) || !hub_usage(options, &series.idle, err) ||
        !stage_peerings(stage, err) || !try_scenario(&series, &scenario_connect, err))
        return false;
    for (char *const *name = options->scenarios; *name != NULL; name++) {
        if (!try_scenario(&series, scenario_find(*name), err))
            return false;
    }
    *err = series.loss;
    return series.loss.kind == 0;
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
