#include "bench/scenarios.h"

#include "base/clock.h"

#define DIALS_AT_ONCE 128 /* Outside a storm. */
#define SETTLE_MS 200
#define PROBE_MS 10

/* A peer is current before the hub has read its last ACKs, which belong to the hub's cost. */
static bool settle(struct trial *trial, struct error *err)
{
    return run_pause(trial->run, NULL, SETTLE_MS, err);
}

static bool bring_peers(struct trial *trial, const char *step, size_t at_once, struct error *err)
{
    struct fleet *fleet = trial->fleet;

    fleet_dial(fleet, at_once);
    bool ok = run_wait(trial->run, step, &fleet->current, fleet->count, err);

    trial->expected = fleet->count;
    trial->verified = fleet->current;
    trial->busy_us = fleet->tally.last_us - fleet->tally.began_us;
    return ok && settle(trial, err);
}

static bool run_connect(struct trial *trial, struct error *err)
{
    trial_begin(trial);
    return bring_peers(trial, "connecting", DIALS_AT_ONCE, err);
}

static bool run_storm(struct trial *trial, struct error *err)
{
    trial_begin(trial);
    fleet_hang_up(trial->fleet);
    return bring_peers(trial, "reconnecting", SIZE_MAX, err);
}

static bool await_leader(struct run *run, struct error *err)
{
    for (int64_t deadline = clock_now() + run->options->patience_ms; clock_now() < deadline;) {
        json_t *leader = NULL;
        bool ready = run_call(run, "GET", "/v1/status/leader", NULL, &leader, err) &&
                     json_string_length(leader) > 0;

        json_decref(leader);
        if (ready)
            return true;
        if (!run_pause(run, NULL, PROBE_MS, err))
            return false;
    }
    return failure(err, ERR_UNAVAILABLE, "the hub did not come back");
}

/* The clock runs from the first stream that is lost, so it covers the hub's stop and its start. */
static bool run_restart(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    const size_t *lost = &fleet->tally.lost_streams;

    fleet->redials = false;
    fleet_reset_tally(fleet);
    if (!run_wait(trial->run, "waiting for you to restart the hub", lost, 1, err))
        return failure_in(err, "waiting for the hub to be restarted");
    int64_t began_us = clock_now_us();

    if (!run_wait(trial->run, "waiting for the hub to stop", lost, fleet->count, err) ||
        !await_leader(trial->run, err))
        return false;
    trial_begin(trial);
    trial->hub_before.cpu_us = 0;
    fleet->tally.began_us = began_us;
    return bring_peers(trial, "reconnecting", SIZE_MAX, err);
}

static bool run_heartbeat(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    const struct fleet_tally *tally = &fleet->tally;

    fleet_forget_heartbeats(fleet);
    if (!run_wait_longer(trial->run, "waiting for a first heartbeat", &fleet->beating, fleet->count,
                         trial->run->options->heartbeat_interval_ms, err))
        return failure_in(err, "waiting for a first heartbeat");
    trial_begin(trial);
    bool ok = run_pause(trial->run, "counting heartbeats, seconds",
                        trial->run->options->duration_ms, err);

    fleet_count_overdue(fleet);
    trial->busy_us = clock_now_us() - tally->began_us;
    trial->verified = tally->heartbeats;
    trial->expected = tally->heartbeats + tally->missed_heartbeats;
    trial->latency = &tally->gaps;
    trial_set_count(trial, "MissedHeartbeats", tally->missed_heartbeats);
    return ok;
}

static bool spread_change(struct trial *trial, size_t service, struct samples *spread,
                          struct error *err)
{
    struct fleet *fleet = trial->fleet;
    size_t readers = fleet->count - trial->run->options->stuck_peers;
    json_t *change = workload_registration(&fleet->workload, fleet_expect_change(fleet, service));

    fleet->tally.began_us = fleet->tally.last_us = clock_now_us();
    bool ok = run_call(trial->run, "PUT", "/v1/catalog/register", change, NULL, err) &&
              run_wait(trial->run, NULL, &fleet->current, readers, err);
    int64_t took_us = fleet->tally.last_us - fleet->tally.began_us;

    trial->expected += readers;
    trial->verified += fleet->current;
    trial->busy_us += took_us;
    if (!ok)
        return false;
    samples_add(spread, took_us);
    /* The hub reads the ACKs, so that the next change finds it idle. */
    return run_pause(trial->run, NULL, took_us / 1000, err);
}

static bool spread_changes(struct trial *trial, struct error *err)
{
    const struct bench_options *options = trial->run->options;
    const struct fleet_tally *tally = &trial->fleet->tally;
    struct samples spread = { 0 };
    bool ok = true;

    for (size_t round = 0; ok && round < options->rounds; round++) {
        options->progress("spreading changes", round, options->rounds);
        ok = spread_change(trial, round % options->exported.services, &spread, err);
    }
    options->progress(NULL, 0, 0);
    if (spread.count > 0) {
        json_object_set_new(trial->result, "SpreadMillis", samples_json(&spread));
        trial_set_count(trial, "BytesEach", tally->service_bytes / tally->services);
    }
    samples_fini(&spread);
    return ok;
}

static bool run_update(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    size_t stuck = trial->run->options->stuck_peers;

    fleet_stall(fleet, stuck, true);
    trial_begin(trial);
    bool ok = spread_changes(trial, err);

    trial_end(trial);
    fleet->tally.began_us = 0;
    fleet_stall(fleet, stuck, false);
    return ok && run_wait(trial->run, "catching up", &fleet->current, fleet->count, err);
}

struct bulk_import {
    struct trial *trial;
    struct workload services;
    size_t peer;
};

static json_t *make_read(void *arg, size_t service, struct buffer *path)
{
    const struct bulk_import *import = arg;

    buffer_printf(path, "/v1/health/service/%s?peer=%s",
                  workload_service_name(&import->services, service).text,
                  stage_peer_name(import->trial->stage, import->peer).text);
    return NULL;
}

static bool count_read(void *arg, size_t service UNUSED, const json_t *answer,
                       struct error *err UNUSED)
{
    const struct bulk_import *import = arg;

    import->trial->verified += json_array_size(answer);
    return true;
}

/* It is timed to the last ACK, and what counts is what the hub then serves. */
static bool run_import(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    struct bench_shape shape = trial->run->options->imported;
    struct bulk_import import = { .trial = trial, .peer = trial->number % fleet->count };
    struct requests reads = {
        .step = "reading imports back",
        .method = "GET",
        .count = shape.services,
        .make = make_read,
        .read = count_read,
        .arg = &import,
    };

    workload_init(&import.services, trial->run->prefix, shape);
    trial->expected = workload_instance_count(&import.services);
    trial->stage->imported = true;
    trial_begin(trial);
    fleet_export(fleet, import.peer, &import.services);
    bool ok = run_wait(trial->run, "importing", &fleet->tally.acks, shape.services, err);

    trial_end(trial);
    trial->busy_us = fleet->tally.last_us - fleet->tally.began_us;
    ok = ok && run_requests(trial->run, &reads, err);
    workload_fini(&import.services);
    return ok;
}

const struct scenario scenario_connect = { "connect", run_connect };

const struct scenario *scenario_find(const char *name)
{
    static const struct scenario scenarios[] = {
        { "heartbeat", run_heartbeat }, { "update", run_update }, { "storm", run_storm },
        { "restart", run_restart },     { "import", run_import },
    };

    for (size_t i = 0; i < ARRAY_LEN(scenarios); i++) {
        if (streq(scenarios[i].name, name))
            return &scenarios[i];
    }
    return NULL;
}
