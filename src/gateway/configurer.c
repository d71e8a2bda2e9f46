#include "gateway/configurer.h"

#include "backup/restore.h"
#include "base/log.h"
#include "base/loop.h"
#include "catalog/write.h"
#include "checks/agent.h"
#include "cluster/cluster.h"
#include "gateway/rereader.h"
#include "jobs/jobs.h"
#include "net/backoff.h"
#include "tunnel/front/front.h"

/* In order. Listeners and services can still be refused, and then nothing may have changed. */
enum configuring_step {
    TRY_LISTENERS,
    WRITE_SERVICES,
    WRITE_LISTENERS,
    WRITE_EXPORTS,
    ALL_WRITTEN,
};

struct configurer {
    const struct api *parts;
    configured_fn *done;
    void *arg;
    struct config applied, applying, waiting;
    bool has_applied, is_applying, is_waiting;
    enum configuring_step step;
    bool listeners_fit;
    bool was_restored; /* A snapshot has replaced what `applied` wrote. */
    struct timer *retry, *restored;
    struct backoff backoff;
    struct rereader *rereader;
};

static void apply_next(struct configurer *configurer);

static void move_config(struct configurer *configurer, struct config *to, struct config *from)
{
    rereader_discard(configurer->rereader, to);
    *to = *from;
    *from = (struct config){ 0 };
}

static void finish(struct configurer *configurer, const struct error *err)
{
    if (err == NULL) {
        jobs_set_tasks(configurer->parts->jobs, &configurer->applying);
        move_config(configurer, &configurer->applied, &configurer->applying);
        configurer->has_applied = true;
    }
    rereader_discard(configurer->rereader, &configurer->applying);
    configurer->is_applying = false;
    configurer->backoff = (struct backoff){ 0 };
    configurer->done(configurer->arg, err);
    apply_next(configurer);
}

/* Members need not share their files, so each withdraws only its own, or a former member's. */
static bool may_withdraw(const struct cluster *cluster, const Stored__Exports *exports)
{
    size_t count;
    const struct member *members = cluster_members(cluster, &count);

    for (size_t i = 0; i < count; i++) {
        if (streq(members[i].node, exports->configured_by))
            return streq(members[i].node, cluster_self(cluster)->node);
    }
    return exports->origin == STORED__ORIGIN__ORIGIN_CONFIG;
}

static bool prepare_exports(void *arg, struct batch *batch, struct error *err)
{
    const struct configurer *configurer = arg;
    const struct api *parts = configurer->parts;
    Stored__Exports *exports = configurer->applying.exports;

    if (exports != NULL)
        exports->configured_by = (char *)cluster_self(parts->cluster)->node;
    else if (!may_withdraw(parts->cluster, catalog_exports(parts->catalog)))
        return true;
    return catalog_set_exports(parts->catalog, batch, exports, STORED__ORIGIN__ORIGIN_CONFIG, err);
}

static bool prepare_listeners(void *arg, struct batch *batch, struct error *err)
{
    struct configurer *configurer = arg;
    const struct listener_set set = { .wanted = configurer->applying.listener_definitions,
                                      .count = configurer->applying.listeners.count,
                                      .origin = STORED__ORIGIN__ORIGIN_CONFIG };

    configurer->listeners_fit =
        listeners_stage_set(tunnel_front_listeners(configurer->parts->front), batch, &set, err);
    if (configurer->listeners_fit && configurer->step == TRY_LISTENERS)
        return failure(err, ERR_CONFLICT, "this was only a trial");
    return configurer->listeners_fit;
}

static void take_step(void *arg);

static void on_step_done(void *arg, const struct error *err)
{
    struct configurer *configurer = arg;

    if (err != NULL && err->kind == ERR_UNAVAILABLE) {
        timer_start(configurer->retry, backoff_next(&configurer->backoff, 20, SECOND));
    } else if (err != NULL && !(configurer->step == TRY_LISTENERS && configurer->listeners_fit)) {
        finish(configurer, err);
    } else {
        configurer->step++;
        take_step(configurer);
    }
}

static void on_services(void *arg, const struct error *err)
{
    if (err == NULL || err->kind != ERR_UNAVAILABLE) /* Which means that the gateway is stopping. */
        on_step_done(arg, err);
}

static void take_step(void *arg)
{
    static const struct write_ops listener_ops = { prepare_listeners, on_step_done };
    static const struct write_ops export_ops = { prepare_exports, on_step_done };
    struct configurer *configurer = arg;
    const struct api *parts = configurer->parts;

    switch (configurer->step) {
    case TRY_LISTENERS:
    case WRITE_LISTENERS:
        configurer->listeners_fit = false;
        db_submit(parts->db, LISTENERS_SCOPE, &listener_ops, configurer);
        break;
    case WRITE_SERVICES:
        agent_configure(parts->agent, &configurer->applying, on_services, configurer);
        break;
    case WRITE_EXPORTS:
        db_submit(parts->db, EXPORTS_SCOPE, &export_ops, configurer);
        break;
    case ALL_WRITTEN:
        finish(configurer, NULL);
        break;
    }
}

static void apply_next(struct configurer *configurer)
{
    if (configurer->is_applying)
        return;
    if (configurer->is_waiting) {
        move_config(configurer, &configurer->applying, &configurer->waiting);
        configurer->is_waiting = false;
    } else if (configurer->was_restored && configurer->has_applied) {
        move_config(configurer, &configurer->applying, &configurer->applied);
        configurer->has_applied = configurer->was_restored = false;
    } else {
        return;
    }
    configurer->is_applying = true;
    configurer->step = TRY_LISTENERS;
    take_step(configurer);
}

static void on_restored(void *arg)
{
    struct configurer *configurer = arg;

    configurer->was_restored = true;
    apply_next(configurer);
}

static void on_reread(void *arg, struct config *config, const struct error *err)
{
    if (err == NULL)
        configurer_apply(arg, config);
    else
        log_error("the configuration was not reloaded: %s", err->text);
}

struct configurer *configurer_new(const struct gateway_options *options, const struct api *parts,
                                  configured_fn *done, void *arg)
{
    struct configurer *configurer = NEW(struct configurer);

    *configurer = (struct configurer){ .parts = parts, .done = done, .arg = arg };
    configurer->retry = timer_new(take_step, configurer);
    configurer->restored = timer_new(on_restored, configurer);
    configurer->rereader = rereader_new(options, on_reread, configurer);
    restore_watch(parts->db, configurer->restored);
    return configurer;
}

void configurer_free(struct configurer *configurer)
{
    if (configurer == NULL)
        return;
    rereader_free(configurer->rereader);
    timer_free(configurer->retry);
    timer_free(configurer->restored);
    config_fini(&configurer->applied);
    config_fini(&configurer->applying);
    config_fini(&configurer->waiting);
    free(configurer);
}

void configurer_apply(struct configurer *configurer, struct config *config)
{
    move_config(configurer, &configurer->waiting, config);
    configurer->is_waiting = true;
    apply_next(configurer);
}

void configurer_reload(struct configurer *configurer)
{
    rereader_start(configurer->rereader);
}
