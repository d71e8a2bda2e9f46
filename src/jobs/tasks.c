#include "jobs/tasks.h"

#include "base/log.h"
#include "config/config.h"
#include "provision/difference.h"

#define DECLARED_TABLE "declared"

struct tasks {
    struct jobs *jobs;
    struct map by_name;
    Stored__Declared *own; /* This member's, or NULL if it has none. */
    struct arena arena;    /* Of those. */
    struct timer *refresh;
    bool is_configured; /* Until then, what this member declared in its last run stands. */
    bool is_declaring;
    struct backoff backoff;
};

static void on_wake(void *arg)
{
    struct task *task = arg;

    if (!cluster_is_ready(task->jobs->cluster))
        return;

    int64_t scheduler_delay = scheduler_step(task), waiters_delay = waiters_step(task);
    if (MIN(scheduler_delay, waiters_delay) != NEVER && !timer_is_pending(task->wake))
        timer_start(task->wake, MIN(scheduler_delay, waiters_delay));
}

static struct task *task_named(struct tasks *tasks, const char *name)
{
    struct task *task = tasks_find(tasks, name);

    if (task == NULL) {
        task = NEW(struct task);
        task->jobs = tasks->jobs;
        task->name = xstrdup(name);
        task->wake = timer_new(on_wake, task);
        map_put(&tasks->by_name, name, task);
    }
    return task;
}

static void task_free(void *value)
{
    struct task *task = value;

    timer_free(task->wake);
    arena_fini(&task->arena);
    free(task->name);
    free(task);
}

struct task *tasks_find(const struct tasks *tasks, const char *name)
{
    return map_get(&tasks->by_name, name);
}

bool tasks_are_configured(const struct tasks *tasks)
{
    return tasks->is_configured;
}

struct task **tasks_sorted(const struct tasks *tasks)
{
    return (struct task **)map_sorted(&tasks->by_name);
}

void tasks_note_job(struct tasks *tasks, const Stored__Job *old, const Stored__Job *now)
{
    const Stored__Job *job = old != NULL ? old : now;

    if (job->job == NULL)
        return;

    struct task *task = task_named(tasks, job->job->task);
    /* Every way in which an attempt ends leaves its lock in the record. */
    if (old != NULL && old->job->state == JOB_RUNNING &&
        (now == NULL || !streq(old->lock, now->lock)))
        task->withheld_until = clock_now() + old->lock_timeout_ms;
    timer_defer(task->wake);
}

static const Stored__Declared *declared_by(const struct tasks *tasks, const char *node)
{
    return stored_message(tasks->jobs->db, DB_KEY(DECLARED_TABLE, node));
}

static void define_each(struct tasks *tasks, Stored__TaskDefinition *const *definitions,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct task *task = task_named(tasks, definitions[i]->name);

        if (task->definition == NULL)
            task->definition = pb_copy(&task->arena, definitions[i]);
    }
}

static void define(struct tasks *tasks, const Stored__Declared *declared)
{
    if (declared == NULL)
        return;
    define_each(tasks, declared->tasks, declared->n_tasks);
    define_each(tasks, declared->pattern_tasks, declared->n_pattern_tasks);
}

static void define_all(struct tasks *tasks)
{
    const struct cluster *cluster = tasks->jobs->cluster;
    const char *self = cluster_self(cluster)->node;
    size_t count;
    const struct member *members = cluster_members(cluster, &count);
    struct task *task;

    MAP_FOREACH(&tasks->by_name, task) {
        task->definition = NULL;
        arena_fini(&task->arena);
    }
    for (size_t i = 0; i < count; i++) {
        bool is_own = tasks->is_configured && streq(members[i].node, self);

        define(tasks, is_own ? tasks->own : declared_by(tasks, members[i].node));
    }
    MAP_FOREACH(&tasks->by_name, task) {
        task->is_dirty = true;
        timer_defer(task->wake);
    }
}

static bool prepare_declaration(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct tasks *tasks = arg;
    char *key = DB_KEY(DECLARED_TABLE, cluster_self(tasks->jobs->cluster)->node);

    if (tasks->own != NULL)
        batch_put(batch, key, tasks->own);
    else
        batch_remove(batch, key);
    return true;
}

static void on_declared(void *arg, const struct error *err)
{
    struct tasks *tasks = arg;

    tasks->is_declaring = false;
    if (err != NULL && err->kind != ERR_UNAVAILABLE)
        log_throttled(LOG_LEVEL_WARN, "cannot store this gateway's tasks: %s", err->text);
    if (err == NULL)
        tasks->backoff = (struct backoff){ 0 };
    timer_start(tasks->refresh,
                err != NULL ? backoff_next(&tasks->backoff, FIRST_RETRY, LONGEST_RETRY) : 0);
}

static void refresh(void *arg)
{
    static const struct write_ops ops = { prepare_declaration, on_declared };
    struct tasks *tasks = arg;
    const struct cluster *cluster = tasks->jobs->cluster;

    if (!cluster_is_ready(cluster))
        return;
    define_all(tasks);
    if (!tasks->is_configured || tasks->is_declaring ||
        messages_equal(tasks->own, declared_by(tasks, cluster_self(cluster)->node)))
        return;
    tasks->is_declaring = true;
    db_submit(tasks->jobs->db, (struct scope){ .area = DECLARED_TABLE }, &ops, tasks);
}

void jobs_set_tasks(struct jobs *jobs, const struct config *config)
{
    struct tasks *tasks = jobs->tasks;
    struct arena scratch = { 0 };
    Stored__Declared declared;
    struct error err;

    if (tasks_read(config, &scratch, &declared, &err)) {
        arena_fini(&tasks->arena);
        tasks->own = config->tasks.count > 0 ? pb_copy(&tasks->arena, &declared) : NULL;
        tasks->is_configured = true;
        refresh(tasks);
    }
    arena_fini(&scratch);
}

static void on_declared_changed(void *arg, const struct record *old UNUSED,
                                const struct record *now UNUSED)
{
    const struct tasks *tasks = arg;

    timer_defer(tasks->refresh);
}

/* A restore can put an older hash there without any change to the catalog. */
static void on_task_changed(void *arg, const struct record *old, const struct record *now)
{
    const Stored__Task *record = (now != NULL ? now : old)->message;
    struct task *task = task_named(arg, record->name);

    task->is_dirty = true;
    timer_defer(task->wake);
}

static void on_instance_changed(void *arg, const char *peer, const char *service,
                                const char *key UNUSED)
{
    const struct tasks *tasks = arg;
    struct task *task;

    MAP_FOREACH(&tasks->by_name, task) {
        if (!task->is_dirty && task->definition != NULL &&
            task_watches(task->definition, peer, service)) {
            task->is_dirty = true;
            timer_defer(task->wake);
        }
    }
}

struct tasks *tasks_new(struct jobs *jobs)
{
    static const struct table tables[] = {
        { .name = DECLARED_TABLE,
          .type = &stored__declared__descriptor,
          .changed = on_declared_changed },
        { .name = TASK_TABLE, .type = &stored__task__descriptor, .changed = on_task_changed },
    };
    static const struct catalog_observer observer = { .instance_changed = on_instance_changed };
    struct tasks *tasks = NEW(struct tasks);

    tasks->jobs = jobs;
    tasks->refresh = timer_new(refresh, tasks);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        db_add_table(jobs->db, &tables[i], tasks);
    catalog_observe(jobs->catalog, &observer, tasks);
    cluster_watch(jobs->cluster, refresh, tasks);
    scheduler_answer_heartbeats(jobs);
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    map_fini(&tasks->by_name, task_free);
    timer_free(tasks->refresh);
    arena_fini(&tasks->arena);
    free(tasks);
}
