#include "checks/runner.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/loop.h"
#include "checks/probe.h"
#include "checks/results.h"
#include "checks/stage.h"
#include "checks/streak.h"

#define MAX_PROBES 512
#define STARTS_PER_TURN 16
#define MIN_INTERVAL 100
/* A probe opens its socket a turn or two after it starts, so it starts only with room to spare. */
#define SPARE_DESCRIPTORS (3 * STARTS_PER_TURN)

/* Many endpoints put the time in their reply. While its status holds, a check's output is written
 * no more often than this. */
#define PASSING_OUTPUT_INTERVAL (5 * MINUTE)
#define FAILING_OUTPUT_INTERVAL (10 * SECOND)

/* One check, for as long as its probe's definition stays the same. */
struct task {
    struct runner *runner;
    char *id;
    struct buffer definition; /* The packed Stored__Probe. */
    struct timer *due;        /* The next probe, or the end of a TTL. */
    struct timer *deregister;
    struct probe *probe;
    bool has_run;
    struct streak streak;
    enum health status; /* Ahead of the record while a result waits to be written. */
    int64_t output_due;
};

struct runner {
    const char *node;
    const struct catalog *catalog;
    struct results *results;
    struct map tasks, queue; /* By check ID. The queue is of tasks that are due, oldest first. */
    size_t probe_count;
    struct timer *start_probes;
};

static const Stored__Check *stored_of(const struct task *task)
{
    return check_message(catalog_check(task->runner->catalog, task->runner->node, task->id));
}

static bool is_ttl(const Stored__Check *stored)
{
    return stored->probe->kind == STORED__PROBE__KIND__KIND_TTL;
}

static void on_critical_too_long(void *arg)
{
    const struct task *task = arg;
    const Stored__Check *stored = stored_of(task);

    log_throttled(LOG_LEVEL_INFO, "deregistering service %s: check %s has been critical for %s",
                  stored->check->service_id, task->id,
                  duration_text(stored->probe->deregister_critical_after_ms).text);
    results_remove_service_of(task->runner->results, task->id);
}

static void set_failing(struct task *task, bool failing)
{
    const Stored__Check *stored = stored_of(task);
    int64_t limit = stored->probe->deregister_critical_after_ms;

    if (!failing || limit <= 0 || is_empty(stored->check->service_id))
        timer_stop(task->deregister);
    else if (!timer_is_pending(task->deregister))
        timer_start(task->deregister, limit);
}

static void report(struct task *task, enum health status, const char *output)
{
    const Wire__Check *recorded = stored_of(task)->check;
    bool changed = status != task->status;

    if (!changed && (streq(output, recorded->output) || clock_now() < task->output_due))
        return;
    if (changed)
        log_throttled(status == HEALTH_PASSING ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, "check %s is %s",
                      task->id, health_name(status));
    task->status = status;
    task->output_due = clock_now() + (status == HEALTH_PASSING ? PASSING_OUTPUT_INTERVAL
                                                               : FAILING_OUTPUT_INTERVAL);
    results_set_status(task->runner->results, task->id, status, output);
}

/* A write that seemed to fail may have been applied, and a restore can change any record. */
static void follow_record(struct task *task)
{
    if (!results_pending(task->runner->results, task->id))
        task->status = health_parse(stored_of(task)->check->status);
}

static void release_probe(struct task *task)
{
    task->probe = NULL;
    task->runner->probe_count--;
    timer_start(task->runner->start_probes, 0);
}

/* Our own want of descriptors says nothing of a service, and must not turn it critical. A new one
 * gets the lowest free number, which tells how near the limit is. */
static bool can_open_socket(unsigned spare)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct rlimit limit;

    if (fd < 0)
        return errno != EMFILE && errno != ENFILE;
    close(fd);
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd + spare < limit.rlim_cur;
}

static void on_probed(void *arg, enum health result, const char *output)
{
    struct task *task = arg;
    const Stored__Probe *probe = stored_of(task)->probe;
    int64_t interval = MAX(probe->interval_ms, MIN_INTERVAL);

    release_probe(task);
    if (result == HEALTH_CRITICAL && !can_open_socket(0)) {
        timer_start(task->due, 0);
        return;
    }
    follow_record(task);
    enum health status = task->status;
    if (streak_count(&task->streak, probe, result, &status))
        report(task, status, output);
    set_failing(task, result == HEALTH_CRITICAL && status == HEALTH_CRITICAL);
    /* All checks run at once after a start; this spreads them out from then on. */
    if (!task->has_run)
        interval -= (int64_t)random_below((uint64_t)interval / 2);
    task->has_run = true;
    timer_start(task->due, interval);
}

static void start_probes(void *arg)
{
    struct runner *runner = arg;
    struct task *task;

    for (int started = 0; started < STARTS_PER_TURN; started++) {
        if (runner->probe_count == MAX_PROBES || (task = map_first(&runner->queue)) == NULL)
            return;
        if (!can_open_socket(SPARE_DESCRIPTORS)) {
            log_throttled(LOG_LEVEL_WARN,
                          "health checks must wait: too many files are open; raise the limit");
            timer_start(runner->start_probes, SECOND);
            return;
        }
        map_remove(&runner->queue, task->id);
        runner->probe_count++;
        task->probe = probe_start(stored_of(task)->probe, on_probed, task);
    }
    timer_start(runner->start_probes, 0);
}

static void on_due(void *arg)
{
    struct task *task = arg;
    const Stored__Check *stored = stored_of(task);

    if (is_ttl(stored)) {
        char *output = xasprintf("No report within the TTL of %s",
                                 duration_text(stored->probe->interval_ms).text);

        follow_record(task);
        report(task, HEALTH_CRITICAL, output);
        free(output);
        return;
    }
    map_put(&task->runner->queue, task->id, task);
    timer_start(task->runner->start_probes, 0);
}

static struct task *task_new(struct runner *runner, const Stored__Check *stored)
{
    struct task *task = NEW(struct task);

    task->runner = runner;
    task->id = xstrdup(stored->check->id);
    pb_pack(&task->definition, stored->probe);
    task->due = timer_new(on_due, task);
    task->deregister = timer_new(on_critical_too_long, task);
    timer_start(task->due, is_ttl(stored) ? stored->probe->interval_ms : 0);
    map_put(&runner->tasks, task->id, task);
    return task;
}

static void task_free(struct task *task)
{
    struct runner *runner = task->runner;

    if (task->probe != NULL) {
        probe_cancel(task->probe);
        release_probe(task);
    }
    map_remove(&runner->tasks, task->id);
    map_remove(&runner->queue, task->id);
    results_forget(runner->results, task->id);
    timer_free(task->due);
    timer_free(task->deregister);
    buffer_fini(&task->definition);
    free(task->id);
    free(task);
}

static bool task_runs(const struct task *task, const Stored__Probe *probe)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, probe);
    bool same = bytes_equal(buffer_bytes(&packed), buffer_bytes(&task->definition));
    buffer_fini(&packed);
    return same;
}

/* A TTL check's status is written by others, so its clocks follow the record. */
static void follow_ttl(struct task *task, const Stored__Check *stored)
{
    bool critical = health_parse(stored->check->status) == HEALTH_CRITICAL;

    set_failing(task, critical);
    if (!critical && !timer_is_pending(task->due))
        timer_start(task->due, stored->probe->interval_ms);
}

static void on_check_changed(void *arg, const char *node, const char *id)
{
    struct runner *runner = arg;

    if (!streq(node, runner->node))
        return;
    const struct check *check = catalog_check(runner->catalog, node, id);
    const Stored__Check *stored = check != NULL ? check_message(check) : NULL;
    struct task *task = map_get(&runner->tasks, id);
    bool wanted = stored != NULL && stored->probe != NULL;

    if (task != NULL && !(wanted && task_runs(task, stored->probe))) {
        task_free(task);
        task = NULL;
    }
    if (wanted && task == NULL)
        task = task_new(runner, stored);
    if (wanted && is_ttl(stored))
        follow_ttl(task, stored);
}

struct runner *runner_new(const char *node, struct db *db, struct catalog *catalog)
{
    static const struct catalog_observer observer = { .check_changed = on_check_changed };
    struct runner *runner = NEW(struct runner);

    runner->node = node;
    runner->catalog = catalog;
    runner->results = results_new(node, db, catalog);
    runner->start_probes = timer_new(start_probes, runner);
    catalog_observe(catalog, &observer, runner);
    return runner;
}

void runner_free(struct runner *runner)
{
    for (struct task *task; (task = map_first(&runner->tasks)) != NULL;)
        task_free(task);
    results_free(runner->results);
    timer_free(runner->start_probes);
    free(runner);
}

void runner_restart(struct runner *runner, const char *id)
{
    struct task *task = map_get(&runner->tasks, id);

    if (task == NULL)
        return;
    results_spare_service_of(runner->results, id);
    timer_stop(task->deregister);
    runner_renew(runner, id);
}

void runner_renew(struct runner *runner, const char *id)
{
    struct task *task = map_get(&runner->tasks, id);

    if (task == NULL || !is_ttl(stored_of(task)))
        return;
    results_forget(runner->results, id);
    timer_start(task->due, stored_of(task)->probe->interval_ms);
    follow_ttl(task, stored_of(task));
}
