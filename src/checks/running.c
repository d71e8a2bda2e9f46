#include "checks/running.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/loop.h"
#include "checks/stage.h"
#include "checks/streak.h"

#define MIN_INTERVAL 100
#define FAILING_OUTPUT_INTERVAL (10 * SECOND)
/* With less, a service would be removed while it is still starting. */
#define MIN_TIME_CRITICAL MINUTE

struct running_check {
    struct checked_node *node;
    char *id;
    struct buffer definition; /* The packed Stored__Probe. */
    struct timer *due;        /* The next probe, or the end of a TTL. */
    struct timer *deregister;
    struct probe_turn turn;
    bool has_run;
    struct streak streak;
    enum health status; /* Ahead of the record while a result waits to be written. */
    int64_t output_due;
    int64_t reported_at; /* As last seen in the record. */
};

static const Stored__Check *stored_of(const struct running_check *check)
{
    return check_stored(catalog_check(check->node->catalog, check->node->name, check->id));
}

static int64_t time_critical_allowed(const Stored__Probe *probe)
{
    return MAX(probe->deregister_critical_after_ms, MIN_TIME_CRITICAL);
}

static void on_critical_too_long(void *arg)
{
    const struct running_check *check = arg;
    const Stored__Check *stored = stored_of(check);

    log_throttled(LOG_LEVEL_INFO, "deregistering service %s: check %s has been critical for %s",
                  stored->check->service_id, check->id,
                  duration_text(time_critical_allowed(stored->probe)).text);
    results_remove_service_of(check->node->results, check->id);
}

static void set_failing(struct running_check *check, bool failing)
{
    const Stored__Check *stored = stored_of(check);

    if (!failing || stored->probe->deregister_critical_after_ms <= 0 ||
        is_empty(stored->check->service_id))
        timer_stop(check->deregister);
    else if (!timer_is_pending(check->deregister))
        timer_start(check->deregister, time_critical_allowed(stored->probe));
}

static void report(struct running_check *check, enum health status, const char *output)
{
    const struct checked_node *node = check->node;
    const Wire__Check *recorded = stored_of(check)->check;
    bool changed = status != check->status;

    if (!changed && (streq(output, recorded->output) || clock_now() < check->output_due))
        return;
    if (changed)
        log_throttled(status == HEALTH_PASSING ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
                      "check %s%s%s is %s", check->id, node->is_own ? "" : " of ",
                      node->is_own ? "" : node->name, health_name(status));
    check->status = status;
    check->output_due = clock_now() + (status == HEALTH_PASSING ? PASSING_OUTPUT_INTERVAL
                                                                : FAILING_OUTPUT_INTERVAL);
    results_set_status(node->results, check->id, status, output);
}

/* A write that seemed to fail may have been applied, and a restore can change any record. */
static void follow_status(struct running_check *check)
{
    if (!results_pending(check->node->results, check->id))
        check->status = health_parse(stored_of(check)->check->status);
}

static struct probe *start_probe(struct probe_turn *turn)
{
    const struct running_check *check = CONTAINER_OF(turn, struct running_check, turn);
    const struct node *far =
        check->node->is_own ? NULL : catalog_node(check->node->catalog, NULL, check->node->name);

    return probe_start(stored_of(check)->probe, far != NULL ? node_message(far)->address : NULL,
                       prober_on_done, turn);
}

static void on_probed(struct probe_turn *turn, enum health result, const char *output)
{
    struct running_check *check = CONTAINER_OF(turn, struct running_check, turn);
    const Stored__Probe *probe = stored_of(check)->probe;
    int64_t interval = MAX(probe->interval_ms, MIN_INTERVAL);

    follow_status(check);
    enum health status = check->status;
    if (streak_count(&check->streak, probe, result, &status))
        report(check, status, output);
    set_failing(check, result == HEALTH_CRITICAL && status == HEALTH_CRITICAL);
    /* All checks run at once after a start; this spreads them out from then on. */
    if (!check->has_run)
        interval -= (int64_t)random_below((uint64_t)interval / 2);
    check->has_run = true;
    timer_start(check->due, interval);
}

static void on_due(void *arg)
{
    struct running_check *check = arg;
    const Stored__Probe *probe = stored_of(check)->probe;

    if (!is_ttl(probe)) {
        prober_enqueue(check->node->prober, &check->turn);
        return;
    }
    char *output =
        xasprintf("No report within the TTL of %s", duration_text(probe->interval_ms).text);
    follow_status(check);
    report(check, HEALTH_CRITICAL, output);
    free(output);
}

/* Reports to another member may be later than the one that it wrote. */
static int64_t whole_ttl(const struct running_check *check, const Stored__Probe *probe)
{
    return probe->interval_ms + (check->node->is_own ? 0 : report_slack(probe));
}

static int64_t reported_at(const Stored__Check *stored)
{
    return stored->report != NULL ? stored->report->at_ms : 0;
}

/* Time during which nobody ran the check counts, if its record says when it was last heard of. */
static int64_t ttl_left(const struct running_check *check, const Stored__Check *stored)
{
    int64_t silence = reported_at(stored) != 0 ? clock_wall() - reported_at(stored) : 0;

    return whole_ttl(check, stored->probe) - MAX(silence, 0);
}

/* A TTL check's status is written by others, so its clocks follow the record. */
static void follow_ttl(struct running_check *check, const Stored__Check *stored)
{
    bool critical = health_parse(stored->check->status) == HEALTH_CRITICAL;

    set_failing(check, critical);
    if (!critical && !timer_is_pending(check->due))
        timer_start(check->due, ttl_left(check, stored));
}

void running_check_renew(struct running_check *check)
{
    const Stored__Check *stored = stored_of(check);

    if (!is_ttl(stored->probe))
        return;
    results_forget(check->node->results, check->id);
    timer_start(check->due, whole_ttl(check, stored->probe));
    follow_ttl(check, stored);
}

void running_check_restart(struct running_check *check)
{
    results_spare_service_of(check->node->results, check->id);
    timer_stop(check->deregister);
    running_check_renew(check);
}

void running_check_start(struct running_check *check)
{
    const Stored__Check *stored = stored_of(check);

    check->reported_at = reported_at(stored);
    check->streak = (struct streak){ 0 };
    check->has_run = false;
    timer_start(check->due, is_ttl(stored->probe) ? ttl_left(check, stored) : 0);
    if (is_ttl(stored->probe))
        follow_ttl(check, stored);
}

void running_check_stop(struct running_check *check)
{
    prober_cancel(&check->turn);
    results_forget(check->node->results, check->id);
    timer_stop(check->due);
    timer_stop(check->deregister);
}

void running_check_follow(struct running_check *check, const Stored__Check *stored)
{
    bool is_news = reported_at(stored) > check->reported_at;

    check->reported_at = reported_at(stored);
    if (is_news)
        (is_ttl(stored->probe) ? running_check_renew : running_check_restart)(check);
    else if (is_ttl(stored->probe))
        follow_ttl(check, stored);
}

struct running_check *running_check_new(struct checked_node *node, const Stored__Check *stored)
{
    struct running_check *check = NEW(struct running_check);

    check->node = node;
    check->id = xstrdup(stored->check->id);
    pb_pack(&check->definition, stored->probe);
    check->due = timer_new(on_due, check);
    check->deregister = timer_new(on_critical_too_long, check);
    check->turn = (struct probe_turn){ .start = start_probe, .done = on_probed };
    return check;
}

void running_check_free(void *value)
{
    struct running_check *check = value;

    running_check_stop(check);
    timer_free(check->due);
    timer_free(check->deregister);
    buffer_fini(&check->definition);
    free(check->id);
    free(check);
}

bool running_check_is_for(const struct running_check *check, const Stored__Probe *probe)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, probe);
    bool same = bytes_equal(buffer_bytes(&packed), buffer_bytes(&check->definition));
    buffer_fini(&packed);
    return same;
}
