#include "bench/trial.h"

#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* A file is read anew each time, since the hub may have restarted. */
static bool read_pid(const char *given, uint64_t *pid, struct error *err)
{
    struct buffer text = { 0 };
    bool ok = given[0] != '@' || file_read(given + 1, KIB, &text, err);

    buffer_printf(&text, "%s", given[0] == '@' ? "" : given);
    text.data[strcspn((char *)text.data, "\r\n")] = '\0';
    if (ok && (!text_to_uint((char *)text.data, INT32_MAX, pid) || *pid == 0))
        ok = failure(err, ERR_INVALID, "\"%s\" gives no process ID", given);
    buffer_fini(&text);
    return ok;
}

bool hub_usage(const struct bench_options *options, struct usage *usage, struct error *err)
{
    uint64_t pid;

    *usage = (struct usage){ 0 };
    return options->pid == NULL ||
           (read_pid(options->pid, &pid, err) && usage_read((pid_t)pid, usage, err));
}

/* A hub that is gone leaves zeros, and so no figures; its peers report what happened. */
static void read_both(const struct trial *trial, struct usage *hub, struct usage *own)
{
    struct error err;

    if (!hub_usage(trial->run->options, hub, &err))
        *hub = (struct usage){ 0 };
    if (!usage_read(getpid(), own, &err))
        *own = (struct usage){ 0 };
}

void trial_begin(struct trial *trial)
{
    trial->began = true;
    read_both(trial, &trial->hub_before, &trial->own_before);
    fleet_reset_tally(trial->fleet);
}

void trial_end(struct trial *trial)
{
    if (!trial->ended)
        read_both(trial, &trial->hub, &trial->own);
    trial->ended = true;
}

static void trial_set(struct trial *trial, const char *key, double value)
{
    if (isfinite(value))
        json_object_set_new(trial->result, key, json_real(round(value * 1e4) / 1e4));
}

void trial_set_count(struct trial *trial, const char *key, size_t count)
{
    json_object_set_new(trial->result, key, json_integer((json_int_t)count));
}

static void report_hub(struct trial *trial, int64_t idle_bytes)
{
    double cpu_us = (double)(trial->hub.cpu_us - trial->hub_before.cpu_us);
    double grown = (double)(trial->hub.resident_bytes - idle_bytes);

    trial_set(trial, "HubCPUSeconds", cpu_us / 1e6);
    if (trial->verified > 0)
        trial_set(trial, "HubCPUMicrosEach", cpu_us / (double)trial->verified);
    trial_set(trial, "HubResidentMiB", (double)trial->hub.resident_bytes / MIB);
    if (!trial->stage->imported)
        trial_set(trial, "HubKiBPerPeer", grown / KIB / (double)trial->fleet->count);
}

void trial_report(struct trial *trial, int64_t idle_bytes)
{
    const struct fleet_tally *tally = &trial->fleet->tally;

    trial_end(trial);
    trial_set_count(trial, "Expected", trial->expected);
    trial_set_count(trial, "Verified", trial->verified);
    trial_set_count(trial, "LostStreams", tally->lost_streams);
    trial_set_count(trial, "FailedDials", tally->failed_dials);
    if (trial->busy_us > 0) {
        trial_set(trial, "Seconds", (double)trial->busy_us / 1e6);
        trial_set(trial, "PerSecond", (double)trial->verified * 1e6 / (double)trial->busy_us);
    }
    if (trial->latency->count > 0)
        json_object_set_new(trial->result, "LatencyMillis", samples_json(trial->latency));
    if (trial->hub.resident_bytes > 0)
        report_hub(trial, idle_bytes);
    trial_set(trial, "GeneratorCPUSeconds",
              (double)(trial->own.cpu_us - trial->own_before.cpu_us) / 1e6);
}
